import { randomBytes } from "node:crypto";
import { API_KEYS, KEYS } from "../support/lab.ts";

export const REQUESTER = "ann";
/** Fay has two keys, whose names differ only in case. Olaf is in no group. */
const GROUPS = { fay: ["finance"], FAY: ["finance"], gus: ["finance"], [REQUESTER]: ["finance"], olaf: [] };

export const SECRETS: Record<string, string> = {
  ...KEYS,
  ...Object.fromEntries(["admin", ...Object.keys(GROUPS)].map((name) => [name, randomBytes(16).toString("hex")])),
};

const keyOf = (name: string, role: string) => ({ name, secret: SECRETS[name], roles: [role] });
const people = Object.keys(GROUPS).map((name) => keyOf(name, "approver"));

/** The last release knows no groups, but it knows the people, so that their votes can reach it. */
export const RELEASED_KEYS = JSON.stringify([...JSON.parse(API_KEYS), ...people]);
export const CURRENT_KEYS = JSON.stringify([
  ...JSON.parse(API_KEYS),
  ...people.map((key) => ({ ...key, groups: GROUPS[key.name] })),
  keyOf("admin", "admin"),
]);
