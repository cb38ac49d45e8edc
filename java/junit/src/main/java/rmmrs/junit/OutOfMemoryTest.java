package rmmrs.junit;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import org.junit.jupiter.api.TestTemplate;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.parallel.Execution;
import org.junit.jupiter.api.parallel.ExecutionMode;
import org.junit.jupiter.api.parallel.Isolated;

/**
 * Takes the place of {@code @Test}, and checks every error path for leaks. The test runs once as it is. If it passes,
 * it runs again for each device allocation that the method made, and that one fails as with
 * {@link FailureInjector#outOfMemoryAfter}. So it must make the same number of allocations each time.
 *
 * <p>Such a run may throw the injected error, also as the cause of another exception. It fails if it throws anything
 * else, or leaks. Each run is set up as {@link WithRmm} says, or with its defaults if that is absent.
 */
@Documented
@Retention(RetentionPolicy.RUNTIME)
@Target({ElementType.METHOD, ElementType.ANNOTATION_TYPE})
@TestTemplate
@ExtendWith({RmmExtension.class, OutOfMemoryRuns.class})
@Execution(ExecutionMode.SAME_THREAD)
@Isolated
public @interface OutOfMemoryTest {}
