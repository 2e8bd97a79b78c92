import { CALLBACK_TOKEN_PREFIX } from "../contract/callbacks.ts";
import { ConfigurationError } from "../contract/errors.ts";
import type { Registry } from "../definitions/registry.ts";
import { withPrefixedSecrets } from "../policy/prefixed-secrets.ts";
import type { Redactor } from "../policy/redaction.ts";

/** The names of the tools that call back. */
export function callbackToolsIn({ tools }: Pick<Registry, "tools">): string[] {
  return [...tools].filter(([, tool]) => tool.kind === "http" && tool.callback).map(([name]) => name);
}

/** Has the redactor mask every callback address too. A registry that gives out none pays nothing for that. */
export function maskingAddresses(redactor: Redactor, registry: Registry): Redactor {
  return callbackToolsIn(registry).length > 0 ? withPrefixedSecrets(redactor, CALLBACK_TOKEN_PREFIX) : redactor;
}

export function requirePublicUrl(registry: Registry, publicUrl: string | undefined): void {
  if (publicUrl) return;
  const errors = callbackToolsIn(registry).map(
    (name) =>
      `${registry.origins.get(`tools.${name}`)}: tools.${name}.callback needs PUBLIC_URL: ` +
      "set it to the address at which the tool reaches this service",
  );
  if (errors.length > 0) throw new ConfigurationError(errors.join("\n"));
}
