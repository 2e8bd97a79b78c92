import { expect, test } from "vitest";
import { GrowingLists, MAX_GROWING_LISTS } from "../../src/store/state/growing-lists.ts";

const frozen = (length: number) => Array.from({ length }, (_, at) => Object.freeze({ at }));

/** The function that this returns gives the elements of a list that had to be encoded. */
function watchEncoding() {
  const lists = new GrowingLists(Object.isFrozen);
  return (values: unknown[]) => {
    const encoded: unknown[] = [];
    lists.itemsOf(values, 0, (value) => encoded.push(value));
    return encoded;
  };
}

test("a list that has grown has only its new elements encoded, and those that can change", () => {
  const encodedOf = watchEncoding();
  const [editable, added] = [{ editable: true }, frozen(2)];
  const list = [editable, ...frozen(20)];
  expect(encodedOf(list)).toEqual(list);
  expect(encodedOf([...list, ...added])).toEqual([editable, ...added]);
});

test("one list too many pushes out the one that was used longest ago", () => {
  const encodedOf = watchEncoding();
  const [first, second] = [frozen(10), frozen(10)];
  const others = Array.from({ length: MAX_GROWING_LISTS - 1 }, () => frozen(10));
  for (const list of [first, second, first, ...others]) encodedOf(list);
  expect(encodedOf(first)).toEqual([]);
  expect(encodedOf(second)).toEqual(second);
});
