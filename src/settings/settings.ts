import type { KeyObject } from "node:crypto";
import type { Mode, Role } from "../contract/vocabulary.ts";

export interface ApiKey {
  name: string;
  secret: string;
  roles: Role[];
  tenant: string;
  /** Requests a minute on each replica. Unset, `Settings.rateLimitPerMinute` applies. */
  rateLimitPerMinute?: number;
  /** The key speaks for the `reviewer` that a decision names. */
  gateway?: boolean;
  groups?: string[];
}

export interface OidcSettings {
  issuer: string;
  audience: string;
  /** Unset, tokens are accepted but the console offers no sign-in. */
  clientId?: string;
  clientSecret?: string;
  /** Unset, the console asks for the usual ones that the provider offers. */
  scopes?: string[];
  roles: { group: string; roles: Role[]; tenant: string }[];
  nameClaim: string;
  groupsClaim: string;
}

export interface EncryptionKey {
  id: string;
  /** 32 bytes. */
  key: Buffer;
}

/** An Ed25519 key. A retired one may have only its public half. */
export interface SigningKey {
  id: string;
  /** In base64url, as a JWK's `x`. */
  publicKey: string;
  privateKey?: KeyObject;
  /** The private key in base64, to be masked. */
  secret?: string;
}

/** A variable that looks meant for a setting, and is not one. */
export interface Misspelling {
  message: string;
  isInDotEnv: boolean;
}

export interface Settings {
  port: number;
  host: string;
  /** How others reach this service, where that is not the `Host` they send. */
  publicUrl?: string;
  logLevel: "fatal" | "error" | "warn" | "info" | "debug" | "trace" | "silent";
  databaseUrl?: string;
  /** PEM. */
  databaseCaCert?: string;
  databasePoolSize: number;
  dataDir: string;
  graphsDir: string;
  deploymentMode: Mode;
  /** With neither keys nor `oidc` there is no authentication, and so loopback only. */
  apiKeys: ApiKey[];
  oidc?: OidcSettings;
  rateLimitPerMinute?: number;
  hitlGatewayUrl?: string;
  eventsUrl?: string;
  callbackAllowedOrigins: string[];
  /** Each signs every delivery. */
  webhookSecrets: string[];
  /** The first one signs receipts. All are published. */
  signingKeys: SigningKey[];
  /** The AuthZEN endpoint that every tool call is put to, and its bearer token. */
  policy?: { url: string; token: string | undefined };
  /** An HTTP proxy for every address that is not local. */
  outboundProxy?: string;
  /** Unset means loopback and the private ranges. */
  localHosts?: string[];
  langfuse?: { baseUrl: string; publicKey: string; secretKey: string };
  /** Where a person's browser finds a trace: `{trace_id}` is filled in. */
  traceUrlTemplate?: string;
  traceContent: boolean;
  maxConcurrentRuns: number;
  maxQueuedRuns: number;
  maxBodyBytes: number;
  replicaTimeoutMs: number;
  maxStallMs: number;
  shutdownTimeoutMs: number;
  /** The first one writes. */
  encryptionKeys: EncryptionKey[];
  retentionDays?: number;
  /** Every secret above, to be masked wherever it turns up. */
  secrets: string[];
  /** Sentences for the operator, logged at start-up. None holds a secret. */
  warnings: string[];
  /** Each is among the warnings too. */
  misspellings: Misspelling[];
  /** The environment with `.env` and `NAME_FILE` applied, for the registry's `${NAME}` and for `OTEL_*`. */
  environment: Readonly<Record<string, string | undefined>>;
}
