import { hash } from "node:crypto";
import { statSync } from "node:fs";
import { relative, resolve } from "node:path";
import type { ZodType } from "zod";
import { ConfigurationError, messageOf } from "../contract/errors.ts";
import { clip } from "../contract/wording.ts";
import { type AgentDefinition, agentSchema } from "../definitions/agent.ts";
import { type Binding, bindingSchema } from "../definitions/model.ts";
import type { Registry } from "../definitions/registry.ts";
import { ANYONE, type Approvers, approversSchema, type Budget, budgetSchema } from "../definitions/rules.ts";
import { type ToolDefinition, toolSchema } from "../definitions/tool.ts";
import { type Environment, fileErrorOf, readTextFile } from "../settings/environment.ts";
import { checkAgent, checkAgentReferences, type DeclaredNames, findCycles } from "./check-agents.ts";
import { checkApprovers, checkBudget, checkRuleReferences } from "./check-rules.ts";
import { checkTool } from "./check-tools.ts";
import { checkHeaders, checkHeaderValue, checkReference, checkUrl, locateFile } from "./check-values.ts";
import { type Declaration, readDeclarations } from "./declarations.ts";
import { Entry, type RegistryError } from "./entry.ts";
import { findRegistryFiles } from "./files.ts";
import { checkHoldsNoSecret, secretsIn } from "./secrets.ts";

const MAX_REPORTED_ERRORS = 50;
const MAX_CAUSE_LENGTH = 600;

/** Throws one `ConfigurationError` with a line, `file:line: cause`, for each error. */
export function loadRegistry(directory: string, environment: Environment): Registry {
  const root = resolve(directory);
  assertFolder(root);
  const errors: RegistryError[] = [];
  const files = findRegistryFiles(root, (file, cause) => errors.push({ file, cause }));
  const declarations = files.flatMap((file) => readDeclarations(file, errors));
  // A file that could not be read may define the very names that would be reported as missing.
  const areAllNamesKnown = errors.length === 0;
  const builder = new RegistryBuilder(environment, errors);
  for (const declaration of declarations) builder.add(declaration);
  if (areAllNamesKnown) builder.checkReferences();
  if (errors.length > 0) throw new ConfigurationError(describe(errors));
  return builder.registryAt(root);
}

class RegistryBuilder {
  readonly #environment: Environment;
  readonly #errors: RegistryError[];
  readonly #models = new Map<string, Binding[]>();
  readonly #tools = new Map<string, ToolDefinition>();
  readonly #agents = new Map<string, AgentDefinition>();
  readonly #approvers = new Map<string, Approvers>();
  readonly #budgets = new Map<string, Budget>();
  readonly #graphFiles = new Map<string, string>();
  readonly #origins = new Map<string, string>();
  readonly #secrets: string[] = [];
  /** Definitions with errors are included, so that what refers to them is not reported too. */
  readonly #entries = {
    models: new Map<string, Entry>(),
    tools: new Map<string, Entry>(),
    agents: new Map<string, Entry>(),
    approvers: new Map<string, Entry>(),
    budgets: new Map<string, Entry>(),
  };

  constructor(environment: Environment, errors: RegistryError[]) {
    this.#environment = environment;
    this.#errors = errors;
  }

  add(declaration: Declaration): void {
    const { section, name, value, place } = declaration;
    const entry = new Entry(place, this.#errors);
    const first = this.#origins.get(`${section}.${name}`);
    if (first) {
      entry.report([], `is defined twice: here and at ${first}`);
      return;
    }
    this.#origins.set(`${section}.${name}`, locationOf(place.file, place.source.lineOf(place.path)));
    this.#entries[section].set(name, entry);
    if (section === "models") this.#addModel(entry, declaration);
    else if (section === "tools") this.#addTool(entry, name, value);
    else if (section === "approvers") this.#addPlain(this.#approvers, approversSchema, entry, declaration);
    else if (section === "budgets") this.#addPlain(this.#budgets, budgetSchema, entry, declaration);
    else this.#addAgent(entry, name, value);
  }

  checkReferences(): void {
    const { models, tools, agents, approvers, budgets } = this.#entries;
    const declared: DeclaredNames = {
      models: new Set(models.keys()),
      tools: new Set(tools.keys()),
      agents: new Set(agents.keys()),
      approvers: new Set([ANYONE, ...approvers.keys()]),
    };
    for (const [name, entry] of tools) {
      const tool = this.#tools.get(name);
      if (tool?.kind === "qdrant")
        checkReference(entry, ["embedding_model"], "model", tool.embedding_model, declared.models);
      if (tool) checkRuleReferences(entry, tool, this.#tools, declared);
    }
    for (const [name, entry] of approvers) checkApprovers(entry, name, this.#approvers, declared.approvers);
    for (const [name, entry] of budgets) {
      const budget = this.#budgets.get(name);
      if (budget) checkBudget(entry, budget, declared.agents);
    }
    for (const [id, entry] of agents) {
      const agent = this.#agents.get(id);
      if (agent) checkAgentReferences(entry, agent, declared);
    }
    for (const cycle of findCycles(this.#agents)) {
      agents.get(cycle[0] ?? "")?.report([], `is its own sub-agent, in the cycle ${cycle.join(" -> ")}`);
    }
  }

  registryAt(directory: string): Registry {
    return {
      directory,
      models: this.#models,
      tools: this.#tools,
      agents: this.#agents,
      approvers: this.#approvers,
      budgets: this.#budgets,
      graphFiles: this.#graphFiles,
      origins: this.#origins,
      secrets: [...new Set(this.#secrets)].filter(Boolean),
    };
  }

  #addModel(model: Entry, { name, value, place }: Declaration): void {
    const written: unknown[] = Array.isArray(value) ? value : [value];
    if (written.length === 0) model.report([], "needs at least one binding");
    const bindings = written.flatMap((item, index) => {
      const entry = Array.isArray(value) ? new Entry({ ...place, path: [...place.path, index] }, this.#errors) : model;
      const binding = entry.read(bindingSchema, item, this.#environment);
      if (!binding) return [];
      checkUrl(entry, ["base_url"], binding.base_url);
      checkHeaders(entry, binding.headers);
      checkHeaderValue(entry, ["api_key"], binding.api_key);
      this.#secrets.push(...secretsIn(entry, binding));
      return [binding];
    });
    this.#models.set(name, bindings);
  }

  #addTool(entry: Entry, name: string, value: unknown): void {
    const tool = entry.read(toolSchema, value, this.#environment);
    if (!tool) return;
    checkTool(entry, name, tool);
    if (tool.kind === "module") tool.path = locateFile(entry, "path", tool.path) ?? tool.path;
    this.#secrets.push(...secretsIn(entry, tool));
    this.#tools.set(name, tool);
  }

  #addPlain<Value>(
    section: Map<string, Value>,
    schema: ZodType<Value>,
    entry: Entry,
    { name, value }: Declaration,
  ): void {
    const read = entry.read(schema, value, this.#environment);
    if (read) section.set(name, read);
  }

  #addAgent(entry: Entry, id: string, value: unknown): void {
    const agent = entry.read(agentSchema, value, this.#environment);
    if (!agent) return;
    checkAgent(entry, id, agent);
    checkHoldsNoSecret(entry);
    this.#agents.set(id, agent);
    const graphFile = agent.graph && locateFile(entry, "graph", agent.graph);
    if (!graphFile) return;
    this.#graphFiles.set(id, graphFile);
    try {
      agent.graph_version ??= `sha256:${hash("sha256", readTextFile(graphFile))}`;
    } catch (error) {
      entry.report(["graph"], `names a file that ${messageOf(error)}`);
    }
  }
}

function assertFolder(path: string): void {
  let cause = "is not a folder";
  try {
    if (statSync(path).isDirectory()) return;
  } catch (error) {
    cause = fileErrorOf(error);
  }
  throw new ConfigurationError(
    `${path} ${cause}. Set GRAPHS_DIR to the registry's folder, or make one with \`synedrix-runtime init\`.`,
  );
}

/** From the working directory where the file is under it, as an editor or a terminal would follow it. */
function locationOf(file: string, line: number | undefined): string {
  const fromHere = relative(process.cwd(), file);
  return `${fromHere === "" || fromHere.startsWith("..") ? file : fromHere}${line ? `:${line}` : ""}`;
}

function describe(errors: RegistryError[]): string {
  const inOrder = errors.toSorted((a, b) => a.file.localeCompare(b.file) || (a.line ?? 0) - (b.line ?? 0));
  const lines = inOrder
    .slice(0, MAX_REPORTED_ERRORS)
    .map(({ file, line, cause }) => `${locationOf(file, line)}: ${clip(cause, MAX_CAUSE_LENGTH)}`);
  if (errors.length > lines.length) lines.push(`and ${errors.length - lines.length} more`);
  return lines.join("\n");
}
