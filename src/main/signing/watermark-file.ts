import { z } from "zod";
import { VALIDATOR_REGISTRY_LIMIT } from "../../shared/constants.js";
import { VerityError } from "../../shared/errors.js";
import type { SigningRole } from "../store/keys.js";
import type { TableReader } from "../store/reader.js";
import { tables } from "../store/schema.js";

/** The last slot that a validator's key has signed for. */
export interface Watermark {
  /** Its index in the registry. */
  readonly validator: number;
  /** Which of its two keys. */
  readonly role: SigningRole;
  /** Nothing at or below this may be signed again. */
  readonly slot: number;
}

/** Watermarks on their way to another datadir, as JSON. */
export interface WatermarkExport {
  /** Tells this file from other JSON. */
  readonly format: "verity-db-watermarks";
  /** Of this format. */
  readonly version: 1;
  /** One for each key that has signed. */
  readonly watermarks: readonly Watermark[];
}

const exportSchema = z.object({
  format: z.literal("verity-db-watermarks"),
  version: z.literal(1),
  watermarks: z
    .array(
      z.object({
        validator: z
          .int()
          .min(0)
          .max(VALIDATOR_REGISTRY_LIMIT - 1),
        role: z.enum(["attestation", "proposal"]),
        slot: z.int().min(0),
      }),
    )
    .max(4 * VALIDATOR_REGISTRY_LIMIT),
});

export function toExport(watermarks: readonly Watermark[]): WatermarkExport {
  return { format: "verity-db-watermarks", version: 1, watermarks };
}

/** Checks that parsed JSON is an export, or throws `INVALID_WATERMARKS`. */
export function parseWatermarks(value: unknown): WatermarkExport {
  const { data, error } = exportSchema.safeParse(value);
  if (data) return data;
  const [issue] = error.issues;
  throw new VerityError(
    "INVALID_WATERMARKS",
    `not a watermark export: ${issue?.path.join(".")}: ${issue?.message}`,
  );
}

export type WatermarkRow = Watermark;

/** Needs no other table, so it also works on a database that is refused. */
export async function readWatermarks(reader: TableReader): Promise<WatermarkRow[]> {
  return (await reader.all(tables.watermarks)).map(([key, slot]) => ({ ...key, slot }));
}
