/** Lehmer's generator with the "minimal standard" constants: numbers in (0, 1), the same for a seed. */
export function seededRandom(seed: number): () => number {
  const modulus = 2 ** 31 - 1;
  let state = ((seed * 1_000_003) % (modulus - 1)) + 1;
  return () => (state = (state * 48_271) % modulus) / modulus;
}
