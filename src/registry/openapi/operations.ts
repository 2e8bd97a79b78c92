import { hash } from "node:crypto";
import { DELEGATE_PREFIX, MEMORY_TOOLS } from "../../definitions/agent.ts";
import { type OpenApiDocument, Unsupported } from "./document.ts";
import { labelsSchema, pathItemSchema } from "./objects.ts";
import type { Located } from "./operation.ts";

const METHOD_KEYS = ["get", "put", "post", "delete", "options", "head", "patch", "trace"];
const MAX_NAME_LENGTH = 64;

export interface Listed extends Located {
  /** Such as `GET /pets/{id}`. */
  label: string;
  id: string | undefined;
  tags: string[];
  /** The tool's. It does not depend on which operations are chosen. */
  name: string;
}

export interface LeftOut {
  operation: string;
  cause: string;
}

/** A file's operations in its order, and the paths and webhooks of which no tool can be made. */
export function listOperations(document: OpenApiDocument): { operations: Listed[]; leftOut: LeftOut[] } {
  const operations: Listed[] = [];
  const leftOut = Object.keys(document.root.webhooks ?? {}).map((name) => ({
    operation: `webhook ${name}`,
    cause: "it is a request that the API sends",
  }));
  const names = new Set<string>();
  for (const [path, entry] of Object.entries(document.root.paths ?? {})) {
    if (path.startsWith("x-")) continue;
    try {
      const item = document.read(pathItemSchema, entry ?? {}, "it");
      for (const [key, written] of Object.entries(item).filter(([key]) => METHOD_KEYS.includes(key))) {
        const { operationId: id, tags = [] } = labelsSchema.parse(written);
        const label = `${key.toUpperCase()} ${path}`;
        const name = nameOf(id, label, names);
        names.add(name);
        operations.push({ method: key.toUpperCase(), path, item, written, label, id, tags, name });
      }
    } catch (error) {
      if (!(error instanceof Unsupported)) throw error;
      leftOut.push({ operation: path, cause: error.message });
    }
  }
  return { operations, leftOut };
}

/** A name that is too long or taken ends in a digest of the method and the path. */
function nameOf(id: string | undefined, label: string, taken: ReadonlySet<string>): string {
  const words = (text: string) =>
    (
      text
        .normalize("NFKD")
        .replace(/\p{M}/gu, "")
        .match(/[A-Za-z0-9]+/g) ?? []
    ).join("_");
  const plain = words(id ?? "") || words(label.toLowerCase());
  const isReserved = plain.startsWith(DELEGATE_PREFIX) || MEMORY_TOOLS.some((reserved) => reserved === plain);
  const name = isReserved ? `api_${plain}` : plain;
  if (name.length <= MAX_NAME_LENGTH && !taken.has(name)) return name;
  const digest = hash("sha256", label).slice(0, 8);
  return `${name.slice(0, MAX_NAME_LENGTH - digest.length - 1)}_${digest}`;
}
