/** What our own {@code Rmm} and the pool under NVIDIA's have in common. */
package rmmrs.figures;
