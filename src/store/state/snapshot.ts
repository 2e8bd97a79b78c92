import { isBookkeeping, isPlainObject, knownClassOf } from "./classes.ts";

/** A larger object is encoded anew each time, which is cheap where its size comes from lists of smaller ones. */
const MAX_SNAPSHOT_VALUES = 4096;

/** A snapshot keeps what an object held at every depth, so that an edit in place is noticed without encoding it again. */
export interface Snapshot {
  /** Each container that is not frozen adds itself, its size, and then its items or its keys and values in turn. */
  slots: unknown[];
  /** How many containers deep it goes. */
  height: number;
}

/** Gives undefined if the object is too large, or holds something like a Map, whose fields do not show its content. */
export function takeSnapshot(root: object): Snapshot | undefined {
  const slots: unknown[] = [];
  let budget = MAX_SNAPSHOT_VALUES;
  let height = 0;
  for (let level = [root]; level.length > 0; height++) {
    const below: object[] = [];
    for (const container of level) {
      const children = record(container, Object.isFrozen(container) ? [] : slots, budget);
      if (!children) return undefined;
      budget -= children.length;
      for (const child of children) if (typeof child === "object" && child !== null) below.push(child);
    }
    level = below;
  }
  return { slots, height };
}

/** Adds one container to `slots` and returns the values to look into. */
function record(container: object, slots: unknown[], budget: number): unknown[] | undefined {
  if (Array.isArray(container)) {
    if (container.length > budget) return undefined;
    slots.push(container, container.length, ...container);
    return container;
  }
  const isInstance = !isPlainObject(container);
  const keys = Object.keys(container);
  if (keys.length > budget || (isInstance && !knownClassOf(container))) return undefined;
  slots.push(container, keys.length);
  const children: unknown[] = [];
  for (const key of keys) {
    const value = (container as Record<string, unknown>)[key];
    slots.push(key, value);
    if (!(isInstance && isBookkeeping(key))) children.push(value);
  }
  return children;
}

/** This runs for every message at every checkpoint, so it allocates nothing. */
export function isUnchanged({ slots }: Snapshot): boolean {
  for (let at = 0; at < slots.length; ) {
    const container = slots[at++] as Record<string, unknown> | unknown[];
    const size = slots[at++] as number;
    if (Array.isArray(container)) {
      if (container.length !== size) return false;
      for (let index = 0; index < size; index++) if (!Object.is(container[index], slots[at++])) return false;
    } else {
      const end = at + 2 * size;
      for (const key in container) {
        if (at === end || key !== slots[at++] || !Object.is(container[key], slots[at++])) return false;
      }
      if (at !== end) return false;
    }
  }
  return true;
}
