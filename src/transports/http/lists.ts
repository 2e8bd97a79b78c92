import type { FastifyInstance, FastifyRequest } from "fastify";
import { z } from "zod";
import { pageSchema } from "../../contract/records.ts";
import { quote } from "../../contract/wording.ts";

const MAX_WARNINGS = 20;

export function listSchema<Item extends z.ZodType>(item: Item) {
  const warnings = z.array(z.string()).optional().describe("It is there only if there are any.");
  return pageSchema(item).extend({ warnings });
}

const timeText = z.union([z.iso.date(), z.iso.datetime({ offset: true })]);

const time = z.string().transform((given, context) => {
  // The `+` of an offset arrives as a space unless the caller encoded it.
  const text = given.trim().replace(/ (?=\d\d:\d\d$)/, "+");
  if (timeText.safeParse(text).success) return new Date(Math.max(0, Date.parse(text)));
  context.addIssue("must be a date, as in 2027-01-31, or a time with its zone, as in 2027-01-31T09:00:00Z");
  return z.NEVER;
});

export const periodQuery = {
  from: time.optional().describe("From this ISO time on. A date is its midnight in UTC."),
  to: time.optional().describe("Up to this ISO time, which is left out. A date is its midnight in UTC."),
};

function unknownParameters({ url }: FastifyRequest, known: string[]): string[] {
  const given = new Set(new URLSearchParams(/\?(.*)/s.exec(url)?.[1]).keys());
  return [...given]
    .filter((name) => !known.includes(name))
    .slice(0, MAX_WARNINGS)
    .map((name) => `the query parameter ${quote(name)} is not known, and was ignored`);
}

/** Makes each list that is added after this call name the query parameters that it does not know. */
export function warnOfUnknownParameters(app: FastifyInstance): void {
  app.addHook("onRoute", (route) => {
    const query = route.schema?.querystring;
    if (!(query instanceof z.ZodObject && "cursor" in query.shape)) return;
    const known = Object.keys(query.shape);
    const addWarnings = async (request: FastifyRequest, _reply: unknown, payload: unknown) => {
      const page = payload as { items?: unknown[]; warnings?: string[] };
      const warnings = page.items ? unknownParameters(request, known) : [];
      return warnings.length > 0 ? { ...page, warnings: [...warnings, ...(page.warnings ?? [])] } : page;
    };
    route.preSerialization = [route.preSerialization ?? [], addWarnings].flat();
  });
}
