import { readFileSync } from "node:fs";
import { Ajv2020 } from "ajv/dist/2020.js";
import { parse } from "yaml";

const document = parse(readFileSync(new URL("../../openapi.yaml", import.meta.url), "utf8"));
const ajv = new Ajv2020({ strict: false, validateFormats: false }).addSchema(document, "api");
const routes = Object.keys(document.paths).map((path) => ({
  path,
  pattern: new RegExp(`^${path.replace(/\{[^}]+\}/g, "[^/]*")}$`),
}));

function pointerTo(method: string, url: string, status: number): string {
  const path = routes.find(({ pattern }) => pattern.test(url.split("?")[0] ?? ""))?.path ?? "";
  const responses = document.paths[path]?.[method.toLowerCase()]?.responses;
  if (status >= 400) return "/components/schemas/Problem";
  if (!responses?.[status]) throw new Error(`openapi.yaml has no ${status} for ${method} ${url}`);
  const parts = [
    "paths",
    path,
    method.toLowerCase(),
    "responses",
    `${status}`,
    "content",
    "application/json",
    "schema",
  ];
  return parts.map((part) => `/${encodeURIComponent(part.replaceAll("/", "~1"))}`).join("");
}

/** Throws if a JSON reply is not as the committed openapi.yaml describes it. */
export function checkAgainstOpenApi(method: string, url: string, status: number, body: unknown): void {
  const validate = ajv.getSchema(`api#${pointerTo(method, url, status)}`);
  if (validate?.(body)) return;
  throw new Error(`${method} ${url} answered ${status} against openapi.yaml: ${ajv.errorsText(validate?.errors)}`);
}
