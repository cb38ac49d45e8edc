package rmmrs.junit;

import java.lang.reflect.Method;
import java.util.Optional;
import org.junit.jupiter.api.extension.AfterEachCallback;
import org.junit.jupiter.api.extension.BeforeAllCallback;
import org.junit.jupiter.api.extension.BeforeEachCallback;
import org.junit.jupiter.api.extension.DynamicTestInvocationContext;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.InvocationInterceptor;
import org.junit.jupiter.api.extension.ParameterContext;
import org.junit.jupiter.api.extension.ParameterResolutionException;
import org.junit.jupiter.api.extension.ParameterResolver;
import org.junit.jupiter.api.extension.ReflectiveInvocationContext;
import org.junit.platform.commons.support.AnnotationSupport;
import rmmrs.spill.SpillStore;

/** Ties a {@link Fixture} to the life of each test. */
final class RmmExtension
    implements BeforeAllCallback, BeforeEachCallback, AfterEachCallback, ParameterResolver, InvocationInterceptor {
  private static final ExtensionContext.Namespace NAMESPACE = ExtensionContext.Namespace.create(RmmExtension.class);

  /** Null outside a test, and if its set-up has failed. */
  static Fixture fixtureOf(ExtensionContext context) {
    return context.getStore(NAMESPACE).get(Fixture.class, Fixture.class);
  }

  /** So that the class's own set-up does not start another backend. */
  @Override
  public void beforeAll(ExtensionContext context) {
    Backend.select();
  }

  @Override
  public void beforeEach(ExtensionContext context) {
    Backend.select();
    Optional<WithRmm> settings = nearestSettings(context);
    context.getStore(NAMESPACE).put(Fixture.class, new Fixture(
        settings.map(WithRmm::poolSize).orElse(Fixture.DEFAULT_POOL_SIZE),
        settings.map(WithRmm::spillStore).orElse(true)));
  }

  /** JUnit attaches what this throws to the test's own failure, if there is one. */
  @Override
  public void afterEach(ExtensionContext context) {
    Fixture fixture = context.getStore(NAMESPACE).remove(Fixture.class, Fixture.class);
    if (fixture != null) {
      fixture.finish(!context.getExecutionException().isPresent());
    }
  }

  @Override
  public boolean supportsParameter(ParameterContext parameter, ExtensionContext context) {
    Class<?> type = parameter.getParameter().getType();
    return type == SpillStore.class || type == FailureInjector.class;
  }

  @Override
  public Object resolveParameter(ParameterContext parameter, ExtensionContext context) {
    Class<?> type = parameter.getParameter().getType();
    Fixture fixture = fixtureOf(context);
    if (fixture == null) {
      throw new ParameterResolutionException("There is a " + type.getSimpleName() + " only while a test is set up. "
          + "Make it a parameter of the test, or of a @BeforeEach or @AfterEach method");
    } else if (type == SpillStore.class && fixture.store == null) {
      throw new ParameterResolutionException("There is no SpillStore, since @WithRmm says spillStore = false");
    }
    return type == SpillStore.class ? fixture.store : fixture.injector;
  }

  @Override
  public void interceptBeforeEachMethod(
      Invocation<Void> invocation, ReflectiveInvocationContext<Method> method, ExtensionContext context)
      throws Throwable {
    proceed(invocation);
  }

  @Override
  public void interceptTestMethod(
      Invocation<Void> invocation, ReflectiveInvocationContext<Method> method, ExtensionContext context)
      throws Throwable {
    proceed(invocation);
  }

  @Override
  public void interceptTestTemplateMethod(
      Invocation<Void> invocation, ReflectiveInvocationContext<Method> method, ExtensionContext context)
      throws Throwable {
    proceed(invocation);
  }

  @Override
  public <T> T interceptTestFactoryMethod(
      Invocation<T> invocation, ReflectiveInvocationContext<Method> method, ExtensionContext context)
      throws Throwable {
    return proceed(invocation);
  }

  @Override
  public void interceptDynamicTest(
      Invocation<Void> invocation, DynamicTestInvocationContext test, ExtensionContext context) throws Throwable {
    proceed(invocation);
  }

  @Override
  public void interceptAfterEachMethod(
      Invocation<Void> invocation, ReflectiveInvocationContext<Method> method, ExtensionContext context)
      throws Throwable {
    proceed(invocation);
  }

  /** JUnit takes any {@link OutOfMemoryError} for a full heap, and would end the whole run. */
  private static <T> T proceed(Invocation<T> invocation) throws Throwable {
    try {
      return invocation.proceed();
    } catch (OutOfMemoryError e) {
      if (String.valueOf(e.getMessage()).startsWith("Could not allocate native memory")) {
        throw new AssertionError(e.getMessage(), e);
      }
      throw e;
    }
  }

  private static Optional<WithRmm> nearestSettings(ExtensionContext context) {
    Optional<WithRmm> own = AnnotationSupport.findAnnotation(context.getElement(), WithRmm.class);
    return own.isPresent() ? own : context.getParent().flatMap(RmmExtension::nearestSettings);
  }
}
