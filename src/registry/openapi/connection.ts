import { quote } from "../../contract/wording.ts";
import { type OpenApiDocument, Unsupported } from "./document.ts";
import { type Security, type SecurityScheme, type Server, securitySchemeSchema } from "./objects.ts";
import { joined, type Template, upperSnake, variable } from "./template.ts";

/** One way in which a request is authenticated. Of several that the file allows, the lowest `rank` is taken. */
export interface Credential {
  rank: number;
  header?: [name: string, value: Template];
  query?: [name: string, value: Template];
  oauth2?: Record<string, string | Template>;
  note?: string;
}

/** The rank of an OAuth2 token that takes a person's sign-in to get. */
const OBTAINED_ELSEWHERE = 5;

export function headerOf({ header, oauth2 }: Credential): string | undefined {
  return oauth2 ? "authorization" : header?.[0];
}

/** A file's servers and security schemes, as variables whose names start with `prefix`. */
export class Connections {
  readonly #document: OpenApiDocument;
  readonly #prefix: string;
  /** Each variable's name, and what it was made for. */
  readonly #owners = new Map<string, string>();

  constructor(document: OpenApiDocument, prefix: string) {
    this.#document = document;
    this.#prefix = prefix;
  }

  /** A server that some operations have to themselves gets a variable of its own. */
  baseUrl(server: Server | undefined): Template {
    const address = addressOf(server);
    const url = webUrl(address);
    const isMain = address === addressOf(this.#document.root.servers?.[0]);
    const name = this.#nameFor(`server ${address}`, isMain ? "" : (url?.hostname ?? "other"), "URL");
    if (url) return variable(name, `${url.origin}${url.pathname}`.replace(/\/+$/, ""));
    // An address that the file gives only in part has no default.
    return joined(variable(name), /^(\/[\w.~-]+)+/.exec(address)?.[0] ?? "");
  }

  /** Any one of `security`'s requirements will do, and each needs all of its schemes. */
  credentials(security: Security, server: Server | undefined): Credential[] {
    const requirements = security.filter((schemes) => Object.keys(schemes).length > 0);
    const choices: Credential[][] = [];
    let firstError: Unsupported | undefined;
    for (const requirement of requirements) {
      try {
        choices.push(this.#meet(requirement, server));
      } catch (error) {
        if (!(error instanceof Unsupported)) throw error;
        firstError ??= error;
      }
    }
    const isOptional = requirements.length < security.length;
    if (firstError && choices.length === 0 && !isOptional) throw firstError;
    const rankOf = (credentials: Credential[]) => Math.max(...credentials.map(({ rank }) => rank));
    return choices.toSorted((a, b) => rankOf(a) - rankOf(b))[0] ?? [];
  }

  #meet(requirement: Security[number], server: Server | undefined): Credential[] {
    const schemes = this.#document.root.components?.securitySchemes ?? {};
    const credentials = Object.entries(requirement).map(([name, scopes]) => {
      const what = `its security scheme ${quote(name)}`;
      if (!Object.hasOwn(schemes, name)) throw new Unsupported(`${what} is not defined`);
      const scheme = this.#document.read(securitySchemeSchema, schemes[name], what);
      const credential = this.#credential(name, scheme, scopes ?? [], server);
      if (credential) return credential;
      throw new Unsupported(`${what} is ${quote(scheme.scheme ?? scheme.type)}, which an http tool cannot do`);
    });
    // Some files, such as Google's, require each of the flows by which the one token can be had.
    const [, ...sameToken] = credentials.filter(({ rank }) => rank === OBTAINED_ELSEWHERE);
    const needed = credentials.filter((credential) => !sameToken.includes(credential));
    const headers = needed.flatMap((credential) => headerOf(credential) ?? []);
    if (new Set(headers).size < headers.length) throw new Unsupported("two of its security schemes need one header");
    return needed;
  }

  /** A secret's variable ends in a word that makes the registry mask its value. */
  #credential(name: string, scheme: SecurityScheme, scopes: string[], server?: Server): Credential | undefined {
    const setting = (suffix: string, url?: string) => variable(this.#nameFor(`scheme ${name}`, name, suffix), url);
    const authorization = (word: string): Credential["header"] => ["authorization", joined(word, setting("TOKEN"))];
    const tokenUrl = scheme.flows?.clientCredentials?.tokenUrl;
    const kind = scheme.type === "http" ? scheme.scheme?.toLowerCase() : scheme.type;
    if (kind === "oauth2" && tokenUrl !== undefined) {
      const oauth2 = {
        token_url: setting("TOKEN_URL", webUrl(tokenUrl, webUrl(addressOf(server)))?.href),
        client_id: setting("CLIENT_ID"),
        client_secret: setting("CLIENT_SECRET"),
        ...(scopes.length > 0 && { scope: scopes.join(" ") }),
      };
      return { rank: 0, oauth2 };
    }
    if (kind === "bearer") return { rank: 1, header: authorization("Bearer ") };
    if (kind === "apiKey" && scheme.name) {
      if (scheme.in === "header") return { rank: 2, header: [scheme.name.toLowerCase(), setting("API_KEY")] };
      if (scheme.in === "query") return { rank: 3, query: [scheme.name, setting("API_KEY")] };
      if (scheme.in === "cookie") return { rank: 3, header: ["cookie", joined(`${scheme.name}=`, setting("API_KEY"))] };
    }
    if (kind === "basic")
      return { rank: 4, header: authorization("Basic "), note: "The token after Basic is user:password in base64." };
    if (kind !== "oauth2" && kind !== "openIdConnect") return undefined;
    const note = "The file offers no client credentials, so the token is not renewed.";
    return { rank: OBTAINED_ELSEWHERE, header: authorization("Bearer "), note };
  }

  /** Two owners whose names differ only in punctuation must not share a variable. */
  #nameFor(owner: string, label: string, suffix: string): string {
    const stem = upperSnake(label).replace(new RegExp(`(^|_)${suffix}$`), "");
    for (let count = 1; ; count++) {
      const name = [this.#prefix, stem, count > 1 && count, suffix].filter(Boolean).join("_");
      if ((this.#owners.get(name) ?? owner) !== owner) continue;
      this.#owners.set(name, owner);
      return name;
    }
  }
}

function addressOf(server: Server | undefined): string {
  const defaults = new Map(Object.entries(server?.variables ?? {}));
  return (server?.url ?? "").trim().replace(/\{([^{}]*)\}/g, (slot, name) => defaults.get(name)?.default ?? slot);
}

/** Undefined unless the address is whole, with no slot left in it. */
function webUrl(address: string, base?: URL): URL | undefined {
  const url = /[{}]/.test(address) || !URL.canParse(address, base?.href) ? undefined : new URL(address, base);
  return url && /^https?:$/.test(url.protocol) ? url : undefined;
}
