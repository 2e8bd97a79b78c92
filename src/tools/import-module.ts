import { readFile } from "node:fs/promises";
import { isBuiltin, register } from "node:module";
import { fileURLToPath } from "node:url";
import type { JitiOptions, ModuleCache } from "jiti";

type Exports = Record<string, unknown>;

const LANGCHAIN_PACKAGE = /^(@langchain\/(core|langgraph|langgraph-checkpoint)|langchain)(\/|$)/;
const SHARED_PACKAGE = new RegExp(`${LANGCHAIN_PACKAGE.source}|^(@langchain/openai|zod)(/|$)`);
const OWN_FILE = /^(\.\.?(\/|$)|\/)/;
const SCRIPT = /\.[cm]?[jt]s$/;
const MODULE_SYNTAX = /(^|[;}])\s*(import\s*[\w{*"']|export\b)/m;
const REQUIRED = /\brequire\(\s*["']([^"']+)["']\s*\)/g;

/** Nothing is cached, so an edit is seen and nothing is written beside the file. */
const OPTIONS: JitiOptions = { fsCache: false, moduleCache: false, interopDefault: false, tryNative: false };

/**
 * Evaluates a TypeScript or JavaScript file afresh, along with the files that it imports by path. LangChain, LangGraph
 * and zod are the runtime's own instances, whatever is installed beside the file: `instanceof` depends on it.
 * `replacements` has what to give the file in place of some of those packages.
 */
export function importUserModule(absolutePath: string, replacements: Exports = {}): Promise<Exports> {
  return evaluate(absolutePath, {}, replacements);
}

// Left to itself, jiti hands an ES module to Node, which caches it for good and resolves its packages from its folder.
// So each file is transpiled by force, and its imports come back here by way of `virtualModules`.
async function evaluate(filename: string, cache: ModuleCache, replacements: Exports): Promise<Exports> {
  const [{ createJiti }, text] = await Promise.all([import("jiti"), readFile(filename, "utf8")]);
  // In a cycle these exports are still being filled in.
  if (cache[filename]) return asNamespace(cache[filename].exports);
  const source = text.replace(/^\uFEFF/, "");

  if (!MODULE_SYNTAX.test(source)) {
    const jiti = createJiti(filename, {
      ...OPTIONS,
      virtualModules: { ...(await requiredPackages(source)), ...replacements },
    });
    return asNamespace(await jiti.evalModule(source, { filename, cache, async: true, forceTranspile: true }));
  }

  const scriptAt = (specifier: string) => {
    const url = OWN_FILE.test(specifier) ? jiti.esmResolve(specifier, { try: true }) : undefined;
    return url && SCRIPT.test(url) ? fileURLToPath(url) : undefined;
  };
  const virtualModules = new Proxy<Exports>(
    {},
    {
      has(_, specifier: string) {
        if (SHARED_PACKAGE.test(specifier)) return true;
        if (!OWN_FILE.test(specifier) && !isBuiltin(specifier)) shareLangChainWithPackages();
        return scriptAt(specifier) !== undefined;
      },
      get(_, specifier: string) {
        const script = scriptAt(specifier);
        return script ? evaluate(script, cache, replacements) : (replacements[specifier] ?? import(specifier));
      },
    },
  );
  const jiti = createJiti(filename, { ...OPTIONS, virtualModules });
  return asNamespace(await jiti.evalModule(source, { filename, cache, async: true, forceTranspile: true }));
}

/** `require` cannot wait, so what a CommonJS file asks for is imported before it runs. */
async function requiredPackages(source: string): Promise<Exports> {
  const specifiers = [...source.matchAll(REQUIRED)].map((match) => match[1] ?? "");
  const shared = specifiers.filter((specifier) => SHARED_PACKAGE.test(specifier));
  return Object.fromEntries(await Promise.all(shared.map(async (specifier) => [specifier, await import(specifier)])));
}

/** CommonJS exports are also the default export, as they are in Node. */
function asNamespace(exported: unknown): Exports {
  const exports: Exports = Object(exported);
  return exports.__esModule ? exports : { default: exported, ...exports };
}

let isLangChainShared = false;

/** A package such as `deepagents` builds graphs too, and a copy of LangGraph of its own would run them ungoverned. */
function shareLangChainWithPackages(): void {
  if (isLangChainShared) return;
  isLangChainShared = true;
  const hook = `export const resolve = (specifier, context, next) =>
    next(specifier, ${LANGCHAIN_PACKAGE}.test(specifier) ? { ...context, parentURL: ${JSON.stringify(import.meta.url)} } : context);`;
  register(`data:text/javascript,${encodeURIComponent(hook)}`);
}
