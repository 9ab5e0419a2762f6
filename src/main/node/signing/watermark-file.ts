import { createRequire } from "node:module";
import { toHex } from "../../../shared/bytes.js";
import { KEY_SPELLING, parsePublicKey } from "../../../shared/chain-parameters.js";
import { VALIDATOR_REGISTRY_LIMIT } from "../../../shared/constants.js";
import { VerityError } from "../../../shared/errors.js";
import { type PublicKey, SIGNING_ROLES, type SigningRole } from "../../engine/store/key-codecs.js";

/** The last slot that a validator's key has signed for. */
export interface Watermark {
  /** Its index in the registry. */
  readonly validator: number;
  /** Which of its two keys. */
  readonly role: SigningRole;
  /** Nothing at or below this may be signed again. */
  readonly slot: number;
  /** The key, in an export. An import follows it, and goes by index and role only without it. */
  readonly publicKey?: `0x${string}`;
}

/** Watermarks on their way to another datadir, as JSON. */
export interface WatermarkExport {
  /** Tells this file from other JSON. */
  readonly format: "verity-db-watermarks";
  /** Of this format. */
  readonly version: 1;
  /** One for each index and role whose key has signed. */
  readonly watermarks: readonly Watermark[];
  /** Those that were imported for keys outside the registry, if there are any. */
  readonly otherKeys?: readonly { readonly publicKey: `0x${string}`; readonly slot: number }[];
}

/** As many keys as a full registry has. */
export const MAX_OTHER_KEYS = SIGNING_ROLES.length * VALIDATOR_REGISTRY_LIMIT;

/** Made on demand, since loading zod would slow the start of every program. */
function exportSchema() {
  const { z } = createRequire(import.meta.url)("zod") as typeof import("zod");
  const slot = z.int().min(0);
  // In any spelling that a genesis file allows, since that is where people copy a key from.
  const publicKey = z.string().transform((text, context): PublicKey => {
    const key = parsePublicKey(text);
    if (key) return toHex(key);
    context.addIssue(`expected ${KEY_SPELLING}`);
    return z.NEVER;
  });

  return z.object({
    format: z.literal("verity-db-watermarks"),
    version: z.literal(1),
    watermarks: z
      .array(
        z.object({
          validator: z
            .int()
            .min(0)
            .max(VALIDATOR_REGISTRY_LIMIT - 1),
          role: z.enum(SIGNING_ROLES),
          slot,
          publicKey: publicKey.optional(),
        }),
      )
      .max(4 * VALIDATOR_REGISTRY_LIMIT),
    otherKeys: z.array(z.object({ publicKey, slot })).max(MAX_OTHER_KEYS).optional(),
  });
}

/** Checks that parsed JSON is an export, or throws `INVALID_WATERMARKS`. Drops unknown fields. */
export function parseWatermarks(value: unknown): WatermarkExport {
  const { data, error } = exportSchema().safeParse(value);
  if (data) return data;
  const [issue] = error.issues;
  const parts = ["not a watermark export", issue?.path.join("."), issue?.message];
  throw new VerityError("INVALID_WATERMARKS", parts.filter(Boolean).join(": "));
}
