import { parseJson } from "./json.js";

const KEY_ITEM = "synedrix.key";
const IS_TOKEN_ITEM = "synedrix.is-token";
const OWNER_ITEM = "synedrix.owner";
const DRAFTS_ITEM = "synedrix.drafts";
const MAX_KEPT = 50;

/** An API key, or the access token of a person who has signed in. */
export const storedKey = {
  get: () => sessionStorage.getItem(KEY_ITEM),
  /** @param {string} key */
  set(key, isToken = false) {
    sessionStorage.setItem(KEY_ITEM, key);
    sessionStorage.setItem(IS_TOKEN_ITEM, String(isToken));
  },
  isToken: () => sessionStorage.getItem(IS_TOKEN_ITEM) === "true",
  forget: () => sessionStorage.removeItem(KEY_ITEM),
};

/** @type {Map<string, unknown>[]} */
const memories = [];

/**
 * A map that holds the 50 entries last written, and is emptied when another person signs in.
 * @template Value
 * @param {[string, Value][]} entries
 */
export function sessionMemory(entries = []) {
  const map = new Map(entries);
  memories.push(map);
  return {
    entries: () => [...map],
    /** @param {string} name */
    get: (name) => map.get(name),
    /** @param {string} name @param {Value | undefined} value */
    set(name, value) {
      map.delete(name);
      if (value !== undefined) map.set(name, value);
      for (const oldest of [...map.keys()].slice(0, -MAX_KEPT)) map.delete(oldest);
    },
  };
}

const typed = sessionMemory(
  /** @type {[string, unknown][]} */ (parseJson(sessionStorage.getItem(DRAFTS_ITEM) ?? "[]")),
);

/** What has been typed and not yet sent. It outlives a link, a reload, a sign-in and a key that expires. */
export const drafts = {
  get: typed.get,
  /** @param {string} name @param {unknown} value */
  set(name, value) {
    typed.set(name, value);
    try {
      sessionStorage.setItem(DRAFTS_ITEM, JSON.stringify(typed.entries()));
    } catch {
      // The storage is full. The drafts last until a reload, which must not bring back older versions of them.
      sessionStorage.removeItem(DRAFTS_ITEM);
    }
  },
};

function forgetWork() {
  for (const map of memories) map.clear();
  sessionStorage.removeItem(DRAFTS_ITEM);
}

/**
 * One person's name, drafts and lists must not pass to the next.
 * @param {string} owner
 */
export function beginSession(owner) {
  if (sessionStorage.getItem(OWNER_ITEM) !== owner) forgetWork();
  sessionStorage.setItem(OWNER_ITEM, owner);
}

export function endSession() {
  storedKey.forget();
  forgetWork();
}
