package rmmrs.internal;

import java.lang.management.ManagementFactory;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.function.LongSupplier;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;
import javax.management.Attribute;
import javax.management.AttributeList;
import javax.management.AttributeNotFoundException;
import javax.management.DynamicMBean;
import javax.management.InstanceAlreadyExistsException;
import javax.management.InstanceNotFoundException;
import javax.management.JMException;
import javax.management.MBeanAttributeInfo;
import javax.management.MBeanInfo;
import javax.management.MBeanOperationInfo;
import javax.management.MBeanParameterInfo;
import javax.management.ObjectName;
import javax.management.ReflectionException;

/** Shows gauges as read-only JMX attributes, beside operations on text. */
public final class GaugeBean implements DynamicMBean {
  private static final String NAME = "rmmrs:type=Memory";

  private final Map<String, LongSupplier> gauges;
  private final List<Operation> operations;

  /** Takes one string or none, and returns one. */
  public static final class Operation {
    private final MBeanOperationInfo info;
    private final Function<Object[], String> body;

    /** One that only reads. */
    public Operation(String name, String description, Supplier<String> read) {
      info = new MBeanOperationInfo(name, description, null, String.class.getName(), MBeanOperationInfo.INFO);
      body = arguments -> read.get();
    }

    /** One that changes something. */
    public Operation(String name, String description, String parameter, UnaryOperator<String> change) {
      MBeanParameterInfo[] signature = {new MBeanParameterInfo(parameter, String.class.getName(), parameter)};
      info = new MBeanOperationInfo(name, description, signature, String.class.getName(), MBeanOperationInfo.ACTION);
      body = arguments -> change.apply(String.valueOf(arguments[0]));
    }
  }

  private GaugeBean(Map<String, LongSupplier> gauges, List<Operation> operations) {
    this.gauges = gauges;
    this.operations = operations;
  }

  /** Returns false if the bean is registered already. */
  public static boolean register(Map<String, LongSupplier> gauges, List<Operation> operations) {
    try {
      ManagementFactory.getPlatformMBeanServer().registerMBean(new GaugeBean(gauges, operations), new ObjectName(NAME));
      return true;
    } catch (InstanceAlreadyExistsException e) {
      return false;
    } catch (JMException e) {
      throw new IllegalStateException("Could not register " + NAME, e);
    }
  }

  /** Returns false if the bean was not registered. */
  public static boolean unregister() {
    try {
      ManagementFactory.getPlatformMBeanServer().unregisterMBean(new ObjectName(NAME));
      return true;
    } catch (InstanceNotFoundException e) {
      return false;
    } catch (JMException e) {
      throw new IllegalStateException("Could not unregister " + NAME, e);
    }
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
    int count = arguments == null ? 0 : arguments.length;
    return operations.stream()
        .filter(operation -> operation.info.getName().equals(action) && operation.info.getSignature().length == count)
        .findFirst().orElseThrow(() -> new ReflectionException(new NoSuchMethodException(action),
            "There is no operation " + action + " with " + count + " argument(s)"))
        .body.apply(arguments);
  }

  @Override
  public MBeanInfo getMBeanInfo() {
    MBeanAttributeInfo[] attributes = gauges.keySet().stream()
        .map(name -> new MBeanAttributeInfo(name, "long", name, true, false, false)).toArray(MBeanAttributeInfo[]::new);
    return new MBeanInfo(getClass().getName(), "Device memory, spilling and retries", attributes, null,
        operations.stream().map(operation -> operation.info).toArray(MBeanOperationInfo[]::new), null);
  }
}
