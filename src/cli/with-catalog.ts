import { createHttpClient } from "../outbound/client.ts";
import type { HttpClient } from "../outbound/http.ts";
import { loadRegistry } from "../registry/load.ts";
import { type Catalog, type CatalogOptions, openCatalog } from "../runs/catalog.ts";
import type { Settings } from "../settings/settings.ts";
import { banLangSmith } from "../telemetry/no-langsmith.ts";
import { AccessTokens } from "../tools/access-tokens.ts";

/** Loads the registry and its code as the service does, with no database. */
export async function withCatalog<Result>(
  settings: Settings,
  work: (catalog: Catalog, http: HttpClient, tokens: AccessTokens) => Promise<Result>,
  options: Pick<CatalogOptions, "keepsGraphErrors"> = {},
): Promise<Result> {
  banLangSmith();
  const registry = loadRegistry(settings.graphsDir, settings.environment);
  const http = createHttpClient({ localHosts: settings.localHosts, proxy: settings.outboundProxy });
  try {
    const tokens = new AccessTokens(http);
    const catalog = await openCatalog(registry, {
      ...options,
      http,
      tokens,
      mode: settings.deploymentMode,
      publicUrl: settings.publicUrl,
    });
    return await work(catalog, http, tokens).finally(() => catalog.toolbox.close());
  } finally {
    await http.close();
  }
}
