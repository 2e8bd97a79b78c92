import { z } from "zod";
import { type Caller, ROLES } from "./vocabulary.ts";

export const identitySchema = z
  .object({
    key: z.string().nullable().describe("The name of the key, or of the person. It is null with no authentication."),
    tenant: z.string(),
    roles: z.array(z.enum(ROLES)),
    person: z.string().optional().describe("Only with an access token: whose it is."),
    groups: z.array(z.string()).optional().describe("The person's groups, or the key's if it has any."),
    gateway: z.literal(true).optional().describe("The caller speaks for the `reviewer` that a decision names."),
  })
  .meta({ id: "Identity" });
export type Identity = z.infer<typeof identitySchema>;

export function identityOf({ keyName, tenant, roles, isPerson, isGateway, groups }: Caller): Identity {
  return {
    key: keyName,
    tenant,
    roles: [...roles],
    ...(isPerson && keyName !== null && { person: keyName }),
    ...(groups && { groups: [...groups] }),
    ...(isGateway && { gateway: true as const }),
  };
}
