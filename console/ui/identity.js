/** @import { Identity, Role } from "../types.d.ts" */
import { createContext } from "preact";
import { useContext } from "preact/hooks";
import { html } from "./html.js";
import { notice } from "./parts.js";

export const IdentityContext = createContext(/** @type {Identity} */ ({ key: null, tenant: "", roles: [] }));

export const useIdentity = () => useContext(IdentityContext);

/** @param {Identity} identity @param {Role[]} roles */
export const hasRole = (identity, ...roles) => roles.some((role) => identity.roles.includes(role));

/**
 * Says why the key or person cannot do something, or gives nothing if they can.
 * @param {Identity} identity
 * @param {string} deed
 * @param {Role[]} roles
 */
export function lacking(identity, deed, ...roles) {
  if (hasRole(identity, ...roles)) return undefined;
  const [who, has] = identity.person ? ["You", "you have"] : [html`The key <b>${identity.key}</b>`, "it has"];
  const needed = `That needs the role ${roles.join(" or ")}, and ${has} ${identity.roles.join(", ") || "none"}.`;
  return notice("info", html`${who} cannot ${deed}. ${needed}`);
}
