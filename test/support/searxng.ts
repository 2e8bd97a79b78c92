import { listenOnLoopback, respond } from "./loopback.ts";

export interface SearxngOptions {
  /** Whether `json` is among `search.formats`. */
  json?: boolean;
  limiter?: boolean;
  enginesDown?: boolean;
}

const RESULTS_PER_PAGE = 10;

/** Stands in for SearXNG. The query "nothing" finds nothing. */
export async function startSearxng({ json = true, limiter = false, enginesDown = false }: SearxngOptions = {}) {
  const searches: URLSearchParams[] = [];
  /** The words that it would have obeyed, and not searched for. */
  const commands: string[] = [];
  const server = await listenOnLoopback((request, response) => {
    const { pathname, searchParams } = new URL(request.url ?? "", "http://localhost");
    const query = searchParams.get("q");
    const page = Number(searchParams.get("pageno") ?? 1);
    if (pathname !== "/search") return respond(response, { status: 404, body: "Page not found" });
    if (limiter) return respond(response, { status: 429, body: "Too Many Requests" });
    if (searchParams.get("format") !== "json") return respond(response, { body: "<!DOCTYPE html>" });
    if (!json) return respond(response, { status: 403, body: "Forbidden" });
    if (!query) return respond(response, { status: 400, body: { error: "No query" } });
    if (!(page >= 1)) return respond(response, { status: 400, body: { error: "Invalid value for parameter pageno" } });
    searches.push(searchParams);
    // Python counts some control characters as white space.
    const words = query.split(/[\s\p{Cc}]+/u);
    commands.push(...words.filter((word) => /^[!:<]/.test(word)));
    if (words.some((word) => word.startsWith("!!")))
      return respond(response, { status: 302, headers: { location: "/elsewhere" } });
    const count = enginesDown || query === "nothing" ? 0 : RESULTS_PER_PAGE;
    const results = Array.from({ length: count }, (_, index) => {
      const rank = (page - 1) * RESULTS_PER_PAGE + index + 1;
      return {
        url: `https://example.org/${rank}`,
        title: `Result ${rank}`,
        content: `About ${query}`,
        engine: "one",
        score: 1 / rank,
        publishedDate: null,
      };
    });
    const unresponsive_engines = enginesDown
      ? [
          ["one", "timeout"],
          ["two", "CAPTCHA"],
        ]
      : [];
    respond(response, { body: { query, results, answers: [], infoboxes: [], suggestions: [], unresponsive_engines } });
  });
  return Object.assign(server, { searches, commands });
}
