import { hash } from "node:crypto";
import { readdir, readFile } from "node:fs/promises";
import { posix, sep } from "node:path";
import type { FastifyInstance } from "fastify";
import { Refusal } from "../contract/errors.ts";

const FOLDER = new URL("../../console/", import.meta.url);
const PAGE = "index.html";
const DIGEST_FOLDER = /^v-[0-9a-f]{16}\//;

export const SIGN_IN_PATH = "/console/sign-in";

const MEDIA_TYPES = new Map([
  [".html", "text/html; charset=utf-8"],
  [".js", "text/javascript; charset=utf-8"],
  [".css", "text/css; charset=utf-8"],
  [".svg", "image/svg+xml"],
]);

const HEADERS = {
  "content-security-policy": [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
  ].join("; "),
  "referrer-policy": "no-referrer",
  "cache-control": "no-cache",
};

/** The specifier of a static import at the start of a line, as the console and its libraries write them. */
const IMPORT = /(?<=^import\b[\w\s{},*$]*\bfrom\s*["'])[^"']+/gm;

/** By their paths under /console/. A request only ever looks a path up here, and never reaches the disk. */
type Files = Map<string, { text: string; etag: string }>;

const fileOf = (text: string) => ({ text, etag: `"${hash("sha256", text, "base64url")}"` });

/**
 * Adds a file and what it imports. A browser cannot resolve a package's name, and an import map would be an inline
 * script, so each such name is replaced with the path under lib/ at which the installed package is then served.
 */
async function addFile(files: Files, path: string, source: URL): Promise<void> {
  if (files.has(path)) return;
  const folder = posix.dirname(path);
  const imported = new Map<string, URL>();
  const link = (specifier: string) => {
    if (specifier.startsWith(".")) {
      imported.set(posix.join(folder, specifier), new URL(specifier, source));
      return specifier;
    }
    const target = `lib/${specifier.replace(/\.js$/, "")}.js`;
    imported.set(target, new URL(import.meta.resolve(specifier)));
    return `./${posix.relative(`/${folder}`, `/${target}`)}`;
  };
  const written = await readFile(source, "utf8");
  const text = path.endsWith(".js")
    ? written.replace(IMPORT, link).replace(/^\/\/# sourceMappingURL=.*/m, "")
    : written;
  files.set(path, fileOf(text));
  for (const [next, url] of imported) await addFile(files, next, url);
}

/** The page names its files under a folder that is a digest of them all, so a browser need ask for each only once. */
async function loadFiles(): Promise<{ files: Files; folder: string }> {
  const files: Files = new Map();
  for (const name of await readdir(FOLDER, { recursive: true })) {
    const path = name.replaceAll(sep, "/");
    if (MEDIA_TYPES.has(posix.extname(path))) await addFile(files, path, new URL(path, FOLDER));
  }
  const folder = `v-${hash("sha256", JSON.stringify([...files].sort())).slice(0, 16)}/`;
  const page = files.get(PAGE)?.text.replace(/(?<=\b(?:href|src)=")/g, folder) ?? "";
  return { files: files.set(PAGE, fileOf(page)), folder };
}

export function consoleRoutes(app: FastifyInstance): void {
  const open = { config: { isPublic: true }, schema: { hide: true } };
  let loading: ReturnType<typeof loadFiles> | undefined;
  // Relative, so that it holds behind a proxy that adds a path prefix.
  for (const path of ["/", "/console"]) app.get(path, open, (_request, reply) => reply.redirect("console/"));
  // The page could learn this from a 401 of its own, but a browser logs each of those as an error.
  app.get("/console/access.json", open, async (_request, reply) => {
    const { statusCode } = await app.inject("/v1/whoami");
    const hasSignIn = app.hasRoute({ method: "POST", url: SIGN_IN_PATH });
    return reply.headers(HEADERS).send({ needs_key: statusCode === 401, sign_in: hasSignIn });
  });
  app.get<{ Params: { "*": string } }>("/console/*", open, async ({ params, headers }, reply) => {
    loading ??= loadFiles();
    const { files, folder } = await loading;
    const path = params["*"].replace(DIGEST_FOLDER, "") || PAGE;
    const file = files.get(path);
    if (!file) throw new Refusal("not_found", "The console has no such file. It starts at /console/.");
    reply.headers({ ...HEADERS, etag: file.etag, "content-type": MEDIA_TYPES.get(posix.extname(path)) });
    // During an upgrade a replica may be asked for another's folder. It answers with its own file, which is not kept.
    if (params["*"].startsWith(folder)) reply.header("cache-control", "max-age=31536000, immutable");
    return headers["if-none-match"] === file.etag ? reply.code(304).send() : reply.send(file.text);
  });
}
