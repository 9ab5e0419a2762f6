/** The class of a {@link HostError}, to match on instead of its message. */
export type HostErrorKind =
  | "unsupported"
  | "unavailable"
  | "denied"
  | "rate-limited"
  | "timeout"
  | "invalid-input"
  | "internal";

/** The `host-error` record of the WIT interface. */
export interface HostErrorFields {
  /** Who reports it: `store`, or a name of the module's choosing. */
  readonly domain: string;
  /** The class of the error. */
  readonly kind: HostErrorKind;
  /** Tells errors of one domain apart. */
  readonly code: number;
  /** For people. */
  readonly message: string;
  /** Details as JSON text. */
  readonly data?: string | undefined;
}

/** What a store call throws, and what a module may throw or return to fail its call. */
export class HostError extends Error implements HostErrorFields {
  /** The same for every domain. */
  override readonly name = "HostError";
  /** See {@link HostErrorFields.domain}. */
  readonly domain: string;
  /** See {@link HostErrorFields.kind}. */
  readonly kind: HostErrorKind;
  /** See {@link HostErrorFields.code}. */
  readonly code: number;
  /** See {@link HostErrorFields.data}. */
  readonly data: string | undefined;

  constructor(fields: HostErrorFields) {
    super(fields.message);
    this.domain = fields.domain;
    this.kind = fields.kind;
    this.code = fields.code;
    this.data = fields.data;
  }
}

const STORE_ERRORS = {
  quotaExceeded: { code: 1, kind: "invalid-input" },
  invalidKey: { code: 2, kind: "invalid-input" },
  invalidValue: { code: 3, kind: "invalid-input" },
  transactionEnded: { code: 4, kind: "unavailable" },
  readFailed: { code: 5, kind: "internal" },
} as const;

export function storeError(
  reason: keyof typeof STORE_ERRORS,
  message: string,
  data?: Record<string, number>,
): HostError {
  const details = data && JSON.stringify(data);
  return new HostError({ domain: "store", ...STORE_ERRORS[reason], message, data: details });
}
