package rmmrs.junit;

import java.lang.reflect.Method;
import java.util.Collections;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.extension.Extension;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.InvocationInterceptor;
import org.junit.jupiter.api.extension.ReflectiveInvocationContext;
import org.junit.jupiter.api.extension.TestTemplateInvocationContext;
import org.junit.jupiter.api.extension.TestTemplateInvocationContextProvider;
import org.junit.jupiter.api.extension.TestWatcher;

/** The runs of an {@link OutOfMemoryTest}. */
final class OutOfMemoryRuns implements TestTemplateInvocationContextProvider {
  @Override
  public boolean supportsTestTemplate(ExtensionContext context) {
    return true;
  }

  /** JUnit runs each before it asks for the next, so the first has counted by the time that the others are made. */
  @Override
  public Stream<TestTemplateInvocationContext> provideTestTemplateInvocationContexts(ExtensionContext context) {
    CountingRun first = new CountingRun();
    return Stream.concat(Stream.of(first), Stream.of(first).flatMap(CountingRun::failingRuns));
  }

  private abstract static class Run implements TestTemplateInvocationContext, InvocationInterceptor {
    @Override
    public List<Extension> getAdditionalExtensions() {
      return Collections.singletonList(this);
    }
  }

  private static final class CountingRun extends Run implements TestWatcher {
    private volatile int allocations;
    private volatile boolean hasPassed;

    @Override
    public String getDisplayName(int index) {
      return "no allocation fails";
    }

    @Override
    public void interceptTestTemplateMethod(
        Invocation<Void> invocation, ReflectiveInvocationContext<Method> method, ExtensionContext context)
        throws Throwable {
      FailureInjector injector = RmmExtension.fixtureOf(context).injector;
      long before = injector.allocations();
      invocation.proceed();
      allocations = Math.toIntExact(injector.allocations() - before);
      if (allocations == 0) {
        throw new AssertionError("This @OutOfMemoryTest allocates no device memory, so nothing can be made to fail");
      }
    }

    @Override
    public void testSuccessful(ExtensionContext context) {
      hasPassed = true;
    }

    /** None after a failure, which each of them would only repeat. */
    Stream<TestTemplateInvocationContext> failingRuns() {
      return IntStream.range(0, hasPassed ? allocations : 0).mapToObj(skipped -> new FailingRun(skipped, allocations));
    }
  }

  private static final class FailingRun extends Run {
    private final int skipped;
    private final int allocations;

    FailingRun(int skipped, int allocations) {
      this.skipped = skipped;
      this.allocations = allocations;
    }

    @Override
    public String getDisplayName(int index) {
      return "allocation " + (skipped + 1) + " of " + allocations + " fails";
    }

    @Override
    public void interceptTestTemplateMethod(
        Invocation<Void> invocation, ReflectiveInvocationContext<Method> method, ExtensionContext context)
        throws Throwable {
      FailureInjector injector = RmmExtension.fixtureOf(context).injector;
      injector.outOfMemoryAfter(skipped);
      try {
        invocation.proceed();
      } catch (Throwable e) {
        if (!injector.hasCaused(e)) {
          throw e;
        }
      }
    }
  }
}
