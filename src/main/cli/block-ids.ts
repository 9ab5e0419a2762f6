import { InvalidArgumentError } from "commander";
import { type BlockId, type Database, parseBlockId } from "../../index.js";
import { messageOf, VerityError } from "../../shared/errors.js";

export const ID_HELP =
  "a slot, a root or the start of a block's, head, justified, finalized or genesis";

/** The start of a block's root, as `tree` shows it. */
const SHORT_ROOT = /^0x[0-9a-f]{4,63}$/i;

/** For commander, so that a mistyped id is refused before the database opens. */
export function blockIdText(text: string): string {
  try {
    if (!SHORT_ROOT.test(text)) parseBlockId(text);
    return text;
  } catch (error) {
    throw new InvalidArgumentError(`${messageOf(error)}.`);
  }
}

export async function resolveBlockId(db: Database, text: string): Promise<BlockId> {
  if (!SHORT_ROOT.test(text)) return parseBlockId(text);
  const backfilled = await db.getCanonicalBlocks(0, db.status().anchor.slot);
  const roots = new Set(
    [...backfilled, ...(await db.getForkChoiceTree(0))].map(({ root }) => root),
  );
  const start = text.toLowerCase();
  const [root, other] = [...roots].filter((each) => each.startsWith(start));
  if (!root) throw new VerityError("NOT_FOUND", `no stored block's root starts with ${text}`);
  if (!other) return root;
  const message = `${text} fits both ${root} and ${other}; give more digits`;
  throw new VerityError("INVALID_ARGUMENT", message);
}

/** The slot that an end of a range stands for. A number may be that of an empty slot. */
export async function resolveSlot(
  db: Database,
  text: string,
  branches: "canonical" | "any",
): Promise<number> {
  const id = await resolveBlockId(db, text);
  if (typeof id === "number") return id;
  if (id === "genesis") return 0;
  const header = await db.getHeader(id);
  if (!header) throw new VerityError("NOT_FOUND", `no block is stored for ${text}`);
  if (header.canonical || branches === "any") return header.slot;
  throw new VerityError("NOT_FOUND", `${text}, at slot ${header.slot}, is not a canonical block`);
}
