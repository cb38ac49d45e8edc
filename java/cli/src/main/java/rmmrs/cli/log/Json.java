package rmmrs.cli.log;

import java.util.LinkedHashMap;
import java.util.Map;

/** The objects of a result, as maps that keep their order. */
public final class Json {
  private Json() {}

  /** Takes each key followed by its value, which may be null. */
  public static Map<String, Object> object(Object... keysAndValues) {
    return with(new LinkedHashMap<>(), keysAndValues);
  }

  public static Map<String, Object> with(Map<String, Object> object, Object... keysAndValues) {
    for (int index = 0; index < keysAndValues.length; index += 2) {
      object.put((String) keysAndValues[index], keysAndValues[index + 1]);
    }
    return object;
  }
}
