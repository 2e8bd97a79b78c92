/**
 * The same as `{ ...first, ...second }`, for code that every run passes. On Node 20, a literal that starts with a spread
 * and then adds a key gets a hidden class of its own each time, which slows every read of it.
 */
export function merge<First extends object, Second extends object>(first: First, second: Second) {
  const merged = { __proto__: Object.prototype, ...first, ...second };
  return merged as Omit<First, keyof Second> & Second;
}
