import type { BlockId, Database } from "../../index.js";
import { VerityError } from "../../shared/errors.js";

/** Throws `NOT_FOUND` for a block or a state, with the reason if its slot shows one. */
export async function refuseMissing(
  db: Database,
  what: "block" | "state",
  id: BlockId,
): Promise<never> {
  const named = id === "genesis" ? 0 : id;
  const slot = typeof named === "number" ? named : (await db.getHeader(named))?.slot;
  const why = slot === undefined ? undefined : await db.explainSlot(slot);
  throw new VerityError(
    "NOT_FOUND",
    `no ${what} is stored for ${id}${why ? `: ${why.message}` : ""}`,
  );
}
