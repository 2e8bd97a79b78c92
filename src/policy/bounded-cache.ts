/** Remembers what `make` gives for the last `maxEntries` keys that were new. */
export function boundedCache<Value>(maxEntries: number): (key: string, make: () => Value) => Value {
  const entries = new Map<string, Value>();
  return (key, make) => {
    const known = entries.get(key);
    if (known !== undefined) return known;
    const value = make();
    const [oldest] = entries.keys();
    if (oldest !== undefined && entries.size >= maxEntries) entries.delete(oldest);
    entries.set(key, value);
    return value;
  };
}
