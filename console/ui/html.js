import htm from "htm";
import { h } from "preact";

/** A template's attributes are not type-checked, so components are placed with `h(Component, props)`, which is. */
export const html = htm.bind(h);
export { h };
