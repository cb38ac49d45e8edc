/** A JUnit extension for code that uses device memory. Start with {@link rmmrs.junit.WithRmm}. */
package rmmrs.junit;
