// Makes each call of its input with the Java client, as tests/system/tour.py describes: Driver.java URL KEY
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.File;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.Map;
import java.util.Scanner;
import twolocus.ApiClient;

public class Driver {
  static final ApiClient client = new ApiClient();

  /** Of a name's overloads, the one that takes the least: a request from a builder, or nothing. */
  static Method method(Class<?> owner, String name) {
    return Arrays.stream(owner.getMethods())
        .filter(method -> method.getDeclaringClass() == owner)
        .filter(method -> method.getName().equalsIgnoreCase(name.replace("_", "")))
        .min(Comparator.comparing(Method::getParameterCount)
            .thenComparing(method -> Arrays.stream(method.getParameterTypes()).noneMatch(Class::isMemberClass)))
        .orElseThrow(() -> new IllegalArgumentException(owner + " has no " + name));
  }

  static Object request(Class<?> type, JsonNode call) throws Exception {
    var given = (ObjectNode) call.get("parameters");
    if (given.has("wait")) given.set("waitSeconds", given.remove("wait"));
    if (call.has("file")) given.putArray("files").add(call.get("file"));
    if (call.has("body")) given.set(call.get("body_type").asText(), call.get("body"));
    var mapper = client.getObjectMapper();
    var builder = type.getMethod("newBuilder").invoke(null);
    for (var field : given.properties()) {
      var setter = method(builder.getClass(), field.getKey());
      var wanted = mapper.constructType(setter.getGenericParameterTypes()[0]);
      setter.invoke(builder, mapper.<Object>convertValue(field.getValue(), wanted));
    }
    return method(builder.getClass(), "build").invoke(builder);
  }

  static Map<String, Object> make(JsonNode call) throws Exception {
    var tag = call.get("tag").asText();
    var type = Class.forName("twolocus.api." + Character.toUpperCase(tag.charAt(0)) + tag.substring(1) + "Api");
    var api = type.getConstructor(ApiClient.class).newInstance(client);
    var method = method(type, call.get("operation").asText());
    var reply = method.getParameterCount() == 0
        ? method.invoke(api)
        : method.invoke(api, request(method.getParameterTypes()[0], call));
    if (reply instanceof File) return Map.of("bytes", Files.readAllBytes(((File) reply).toPath()));
    return Collections.singletonMap("value", reply);
  }

  public static void main(String[] arguments) throws Exception {
    client.updateBaseUri(arguments[0]);
    client.setRequestInterceptor(request -> request.header("Authorization", "Bearer " + arguments[1]));
    var mapper = client.getObjectMapper();
    for (var input = new Scanner(System.in, StandardCharsets.UTF_8); input.hasNextLine(); ) {
      Map<String, Object> answer;
      try {
        answer = make(mapper.readTree(input.nextLine()));
      } catch (InvocationTargetException error) {
        answer = Map.of("error", error.getCause().toString());
      }
      System.out.write(mapper.writeValueAsBytes(answer));
      System.out.println();
    }
  }
}
