import { accessSync, constants, existsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { messageOf } from "../contract/errors.ts";
import { callsModel, ownToolsOf } from "../definitions/pinned.ts";
import type { Registry } from "../definitions/registry.ts";
import { oauth2Of } from "../definitions/tool.ts";
import { endpointOf, modePermits } from "../models/bindings.ts";
import { type Needs, probeBinding } from "../models/probe.ts";
import type { HttpClient } from "../outbound/http.ts";
import { createPrompts } from "../outbound/prompts.ts";
import { everythingMustBeLocal } from "../policy/modes.ts";
import type { Catalog } from "../runs/catalog.ts";
import type { Settings } from "../settings/settings.ts";
import { openPostgres, POSTGRES_TIMEOUTS } from "../store/postgres.ts";
import { createLogger } from "../telemetry/logger.ts";

/** This covers three calls, and a local model may have to be loaded first. */
const MODEL_TIMEOUT_MS = 180_000;
const PROBE_TIMEOUT_MS = 10_000;

export interface Check {
  subject: string;
  /** `skipped`: it was not tried, so nothing is known of it. */
  status: "ok" | "failed" | "skipped";
  detail: string;
}

const skipped = (subject: string, detail: string): Check => ({ subject, status: "skipped", detail });

function outcome(subject: string, error: string | undefined, fine: string): Check {
  return { subject, status: error === undefined ? "ok" : "failed", detail: error ?? fine };
}

/** The database is not opened, because a running service holds its lock. */
function errorInDataDir(dataDir: string): string | undefined {
  let nearest = dataDir;
  while (!existsSync(nearest)) nearest = dirname(nearest);
  try {
    accessSync(nearest, constants.W_OK);
    return statSync(nearest).isDirectory() ? undefined : `${nearest} is not a folder. Choose another DATA_DIR.`;
  } catch {
    return `${nearest} is not writable. Choose another DATA_DIR, or set DATABASE_URL.`;
  }
}

export async function checkDatabase(settings: Settings): Promise<Check> {
  const { databaseUrl, dataDir } = settings;
  if (!databaseUrl) return outcome("database", errorInDataDir(dataDir), `embedded, and ${dataDir} is writable`);
  try {
    const log = createLogger({ level: "silent", mask: String });
    const database = await openPostgres({ ...settings, databaseUrl }, log, { ...POSTGRES_TIMEOUTS, startUpMs: 0 });
    const [facts] = await database
      .query<{ version: string; usable: boolean }>(
        `select current_setting('server_version') as version,
           coalesce(has_schema_privilege(to_regnamespace('synedrix')::oid, 'usage'),
                    has_database_privilege(current_database(), 'create')) as usable`,
      )
      .finally(() => database.close());
    const error = "The schema synedrix cannot be used or made. Grant the user in DATABASE_URL CREATE on the database.";
    return outcome("database", facts?.usable ? undefined : error, `PostgreSQL ${facts?.version}`);
  } catch (error) {
    return outcome("database", messageOf(error), "");
  }
}

/** A supervisor calls its workers as tools, and a voter or a critic answers in a schema that its role gives. */
function needsOf({ agents }: Registry, model: string): Needs {
  const judges = new Set([...agents.values()].flatMap(({ voters = [], critic }) => [...voters, critic]));
  const users = [...agents].filter(([, agent]) => callsModel(agent) && agent.model === model);
  return {
    tools: users.some(([, agent]) => ownToolsOf(agent).length > 0 || agent.workers !== undefined),
    schemas: users.some(([id, agent]) => agent.output_schema !== undefined || judges.has(id)),
  };
}

export function checkModels({ deploymentMode }: Settings, registry: Registry, http: HttpClient): Promise<Check>[] {
  return [...registry.models].flatMap(([name, bindings]) => {
    const subject = `model ${name}`;
    const endpoints = bindings.flatMap((binding) => endpointOf(binding) ?? []);
    const checks = endpoints.map(async (endpoint): Promise<Check> => {
      const which = `${endpoint.binding.model} at ${endpoint.origin}`;
      if (!modePermits(deploymentMode, endpoint))
        return skipped(subject, `${which} is external, and DEPLOYMENT_MODE is ${deploymentMode}`);
      const signal = AbortSignal.timeout(MODEL_TIMEOUT_MS);
      const { ok, detail } = await probeBinding(endpoint.binding, http, signal, needsOf(registry, name));
      return { subject, status: ok ? "ok" : "failed", detail };
    });
    if (endpoints.some((endpoint) => modePermits(deploymentMode, endpoint))) return checks;
    const detail =
      endpoints.length > 0
        ? `It has no binding that ${deploymentMode} permits. Add one with \`locality: local\`.`
        : `No binding has a URL. Set a variable that ${registry.origins.get(`models.${name}`)} names.`;
    const isNeeded = [...registry.agents.values()].some((agent) => callsModel(agent) && agent.model === name);
    return [...checks, Promise.resolve<Check>({ subject, status: isNeeded ? "failed" : "skipped", detail })];
  });
}

export function checkTools({ deploymentMode }: Settings, { registry, toolbox }: Catalog): Promise<Check>[] {
  return [...registry.tools].map(async ([name, definition]) => {
    const { kind, locality } = definition;
    const [subject, tool] = [`tool ${name}`, toolbox.get(name)];
    if (!tool?.available) return skipped(subject, `its URL is not set (${registry.origins.get(`tools.${name}`)})`);
    if (locality === "external" && everythingMustBeLocal(deploymentMode))
      return skipped(subject, `it is external, and DEPLOYMENT_MODE is ${deploymentMode}`);
    if (kind === "module" || kind === "calculator") return outcome(subject, undefined, "loaded");
    if (!tool.probe) return skipped(subject, "it cannot be tried without calling it");
    const fine = kind === "http" ? "its server can be reached; the tool itself was not called" : "answers";
    const error = await tool.probe(AbortSignal.timeout(PROBE_TIMEOUT_MS), deploymentMode);
    return outcome(subject, error, oauth2Of(definition) ? `it gets a token, and ${fine}` : fine);
  });
}

export async function checkLangfuse({ langfuse, deploymentMode }: Settings, http: HttpClient): Promise<Check> {
  if (!langfuse) return skipped("Langfuse", "LANGFUSE_BASE_URL is not set");
  const check = (error?: string) => outcome("Langfuse", error, "it takes the keys");
  try {
    const response = await http.request({
      url: `${langfuse.baseUrl}/api/public/projects`,
      method: "GET",
      headers: {
        authorization: `Basic ${Buffer.from(`${langfuse.publicKey}:${langfuse.secretKey}`).toString("base64")}`,
      },
      localOnly: everythingMustBeLocal(deploymentMode),
      signal: AbortSignal.timeout(PROBE_TIMEOUT_MS),
    });
    const { status, headers } = response;
    await response.text(1);
    if (status === 200 && String(headers["content-type"]).includes("json")) return check();
    const hint = status === 401 || status === 403 ? "LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY" : "LANGFUSE_BASE_URL";
    return check(`It answered HTTP ${status}, and not with the keys' project. Check ${hint}.`);
  } catch (error) {
    return check(`${messageOf(error)}. Check LANGFUSE_BASE_URL, and LOCAL_HOSTS if the mode is air-gapped.`);
  }
}

export function checkPrompts(settings: Settings, registry: Registry, http: HttpClient): Promise<Check>[] {
  const copies = { load: async () => undefined, save: async () => {} };
  const prompts = createPrompts({ langfuse: settings.langfuse, http, copies });
  return [...registry.agents].flatMap(([id, { prompt }]) =>
    typeof prompt === "string"
      ? []
      : prompts.resolve(prompt, settings.deploymentMode).then(
          ({ name, version }) => outcome(`prompt of ${id}`, undefined, `${name}, version ${version}`),
          (error: unknown) => outcome(`prompt of ${id}`, messageOf(error), ""),
        ),
  );
}
