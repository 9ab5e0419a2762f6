/** Spelled as the protocol spells them. */
const REJECTION_REASONS = [
  "ANCHOR_STATE_ROOT_MISMATCH",
  "ATTESTATION_SLOT_BEFORE_HEAD",
  "ATTESTATION_TOO_FAR_IN_FUTURE",
  "BLOCK_OLDER_THAN_LATEST_HEADER",
  "BLOCK_SLOT_GAP_TOO_LARGE",
  "BLOCK_SLOT_NOT_IN_FUTURE",
  "BLOCK_TOO_FAR_IN_FUTURE",
  "DECODE_ERROR",
  "DUPLICATE_ATTESTATION_DATA",
  "EMPTY_AGGREGATION_BITS",
  "EMPTY_VALIDATOR_REGISTRY",
  "HEAD_NOT_DESCENDANT_OF_FINALIZED",
  "HEAD_OLDER_THAN_TARGET",
  "HEAD_SLOT_MISMATCH",
  "HISTORY_FULL",
  "INVALID_BLOCK_PROOF",
  "INVALID_SIGNATURE",
  "JUSTIFICATION_VOTES_LENGTH_MISMATCH",
  "JUSTIFIED_SLOT_OUT_OF_RANGE",
  "PARENT_ROOT_MISMATCH",
  "PROPOSER_INDEX_OUT_OF_RANGE",
  "SOURCE_AFTER_TARGET",
  "SOURCE_NOT_ANCESTOR_OF_TARGET",
  "SOURCE_SLOT_MISMATCH",
  "STATE_ROOT_MISMATCH",
  "TARGET_NOT_ANCESTOR_OF_HEAD",
  "TARGET_SLOT_MISMATCH",
  "TOO_MANY_ATTESTATION_DATA",
  "UNKNOWN_HEAD_BLOCK",
  "UNKNOWN_PARENT_BLOCK",
  "UNKNOWN_SOURCE_BLOCK",
  "UNKNOWN_TARGET_BLOCK",
  "VALIDATOR_INDEX_OUT_OF_RANGE",
  "VALIDATOR_NOT_IN_STATE",
  "WRONG_PROPOSER",
  "ZERO_HASH_JUSTIFICATION_ROOT",
] as const;

/** The protocol's own reasons for refusing a block, a vote, an anchor or wire bytes. */
export type RejectionReason = (typeof REJECTION_REASONS)[number];

/** What a peer's error chunk can say. */
export type PeerErrorCode = "INVALID_REQUEST" | "SERVER_ERROR" | "RESOURCE_UNAVAILABLE";

/** The codes of errors that are the fault of the database, and not of its input. */
const DATABASE_ERRORS = [
  "DATABASE_CHANGED",
  "DATABASE_CORRUPT",
  "DATABASE_EXISTS",
  "DATABASE_LOCKED",
  "DATABASE_NOT_FOUND",
  "IDENTITY_MISMATCH",
  "IO_ERROR",
] as const;

/** Why a database was refused or has stopped. */
export type DatabaseErrorCode = (typeof DATABASE_ERRORS)[number];

/** Every code that a {@link VerityError} can carry. */
export type ErrorCode =
  | RejectionReason
  | PeerErrorCode
  | DatabaseErrorCode
  | "ABORTED"
  | "BLOCK_OUTSIDE_REQUEST"
  | "BUSY"
  | "CLOCK_SET_BACK"
  | "CLOSED"
  | "INVALID_ARGUMENT"
  | "INVALID_CHECKPOINT"
  | "INVALID_GENESIS"
  | "INVALID_MANIFEST"
  | "INVALID_WATERMARKS"
  | "KEY_IN_USE"
  | "LIMIT_EXCEEDED"
  | "LISTEN_FAILED"
  | "MODULE_FAILED"
  | "NOT_FOUND"
  | "OUTPUT_FAILED"
  | "READ_ONLY"
  | "SLOT_ALREADY_SIGNED"
  | "SLOT_BEFORE_OPEN"
  | "SLOT_NOT_DUE"
  | "SOURCE_FAILED"
  | "TIMEOUT"
  | "UNSUPPORTED_FORK"
  | "UNSUPPORTED_PLATFORM"
  | "VERIFIER_FAILED"
  | "WORKER_FAILED";

/** What an error is about, where that is known. */
export type ErrorDetails = Pick<VerityError, "slot" | "root" | "missingRoot" | "table" | "key">;

/** A number rounds a slot above 2^53, and a wrong slot is worse than none. */
export const exactSlot = (slot: number | undefined): { slot?: number } =>
  Number.isSafeInteger(slot) ? { slot } : {};

/** The one error class of the engine. Match on `code`; the message is for people. */
export class VerityError extends Error {
  /** The same for every code. */
  override readonly name = "VerityError";
  /** What went wrong, in a form that programs can rely on. */
  readonly code: ErrorCode;
  /** Of the block or the vote at fault. */
  declare readonly slot?: number;
  /** Of the block at fault. */
  declare readonly root?: `0x${string}`;
  /** Of a block that is needed and not stored: the one to ask peers for. */
  declare readonly missingRoot?: `0x${string}`;
  /** The table of a damaged row. */
  declare readonly table?: string;
  /** The key of that row, as `0x` hex. */
  declare readonly key?: `0x${string}`;

  constructor(code: ErrorCode, message: string, options: ErrorDetails & { cause?: unknown } = {}) {
    const { cause, slot, ...details } = options;
    super(message, "cause" in options ? { cause } : undefined);
    this.code = code;
    Object.assign(this, details, exactSlot(slot));
  }
}

/** A `VerityError` as plain data, because its class and fields do not survive a message to another thread. */
export type SerializedError = ErrorDetails & Pick<VerityError, "code" | "message">;

export function serializeError({ name: _, message, ...fields }: VerityError): SerializedError {
  return { ...fields, message };
}

export function deserializeError({ code, message, ...details }: SerializedError): VerityError {
  return new VerityError(code, message, details);
}

/** The same error with more details. Those that it has are kept, as they are the more exact. */
export function withDetails(error: VerityError, details: ErrorDetails): VerityError {
  const { name: _, code, ...own } = error;
  const cause = "cause" in error && { cause: error.cause };
  return new VerityError(code, error.message, { ...details, ...own, ...cause });
}

export function isDatabaseError(error: unknown): boolean {
  return error instanceof VerityError && DATABASE_ERRORS.some((code) => code === error.code);
}

/** Whether the input was at fault, by the protocol's rules. */
export function isRejection(error: unknown): error is VerityError {
  return REJECTION_REASONS.some((reason) => hasCode(error, reason));
}

export function hasCode(error: unknown, code: string): boolean {
  return typeof error === "object" && error !== null && "code" in error && error.code === code;
}

/** For `catch`: turns an error with this code into `undefined`, and throws any other. */
export const ignoreCode =
  (code: string) =>
  (error: unknown): undefined => {
    if (!hasCode(error, code)) throw error;
  };

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The reason inside an error that only wraps it, as those of `fetch` and RocksDB do. */
export function causeOf(error: unknown): unknown {
  return error instanceof Error && error.cause ? error.cause : error;
}

/** Passes the engine's own errors through, and files any other under `code`. */
export function asVerityError(error: unknown, code: ErrorCode, context: string): VerityError {
  if (error instanceof VerityError) return error;
  return new VerityError(code, `${context}: ${messageOf(error)}`, { cause: error });
}

export function decodeError(message: string): VerityError {
  return new VerityError("DECODE_ERROR", message);
}

/** Returns a value that an invariant guarantees. A throw here is a bug in the engine. */
export function present<T>(value: T | undefined, what: string): T {
  if (value === undefined) throw new Error(`broken invariant: ${what} is missing`);
  return value;
}

export function requireInteger(
  name: string,
  value: number,
  min = 0,
  max = Number.MAX_SAFE_INTEGER,
): number {
  if (Number.isInteger(value) && value >= min && value <= max) return value;
  const expected = `a whole number from ${min} to ${max}`;
  const given = typeof value === "string" ? `the text "${value}"` : String(value);
  throw new VerityError("INVALID_ARGUMENT", `${name} must be ${expected}, not ${given}`);
}

/** A misspelt option would otherwise leave its default in force, in silence. */
export function requireKnownNames(what: string, given: object, known: readonly string[]): void {
  const [unknown] =
    Object.entries(given).find(([name, value]) => value !== undefined && !known.includes(name)) ??
    [];
  if (unknown === undefined) return;
  throw new VerityError(
    "INVALID_ARGUMENT",
    `there is no ${what} named ${unknown}; there are ${known.join(", ")}`,
  );
}
