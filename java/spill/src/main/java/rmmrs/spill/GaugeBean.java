package rmmrs.spill;

import java.util.Map;
import java.util.function.LongSupplier;
import javax.management.Attribute;
import javax.management.AttributeList;
import javax.management.AttributeNotFoundException;
import javax.management.DynamicMBean;
import javax.management.MBeanAttributeInfo;
import javax.management.MBeanInfo;
import javax.management.ReflectionException;

/** Shows gauges as read-only JMX attributes. */
final class GaugeBean implements DynamicMBean {
  private final Map<String, LongSupplier> gauges;

  GaugeBean(Map<String, LongSupplier> gauges) {
    this.gauges = gauges;
  }

  @Override
  public Object getAttribute(String name) throws AttributeNotFoundException {
    if (!gauges.containsKey(name)) {
      throw new AttributeNotFoundException("There is no gauge " + name + "; choose among " + gauges.keySet());
    }
    return gauges.get(name).getAsLong();
  }

  @Override
  public AttributeList getAttributes(String[] names) {
    AttributeList found = new AttributeList();
    for (String name : names) {
      if (gauges.containsKey(name)) {
        found.add(new Attribute(name, gauges.get(name).getAsLong()));
      }
    }
    return found;
  }

  @Override
  public void setAttribute(Attribute attribute) throws AttributeNotFoundException {
    throw new AttributeNotFoundException("Gauges are read-only, so " + attribute.getName() + " cannot be set");
  }

  @Override
  public AttributeList setAttributes(AttributeList attributes) {
    return new AttributeList();
  }

  @Override
  public Object invoke(String action, Object[] arguments, String[] signature) throws ReflectionException {
    throw new ReflectionException(new NoSuchMethodException(action), "This bean has no operations");
  }

  @Override
  public MBeanInfo getMBeanInfo() {
    MBeanAttributeInfo[] attributes = gauges.keySet().stream()
        .map(name -> new MBeanAttributeInfo(name, "long", name, true, false, false)).toArray(MBeanAttributeInfo[]::new);
    return new MBeanInfo(getClass().getName(), "Device memory, spilling and retries", attributes, null, null, null);
  }
}
