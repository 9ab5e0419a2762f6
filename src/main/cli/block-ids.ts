import { InvalidArgumentError } from "commander";
import {
  type BlockId,
  type Database,
  parseBlockId,
  type StoredBlock,
  type StoredHeader,
  type StoredState,
} from "../../index.js";
import { messageOf, VerityError } from "../../shared/errors.js";
import { refuseMissing } from "../http/refuse-missing.js";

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

export function isBlockIdText(text: string): boolean {
  try {
    blockIdText(text);
    return true;
  } catch {
    return false;
  }
}

async function resolveBlockId(db: Database, text: string): Promise<BlockId> {
  if (!SHORT_ROOT.test(text)) return parseBlockId(text);
  const backfilled = await db.getCanonicalBlocks(0, db.status().checkpoint.slot);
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

export async function requireBlock(db: Database, text: string): Promise<StoredBlock> {
  const id = await resolveBlockId(db, text);
  return (await db.getBlock(id)) ?? refuseMissing(db, "block", id);
}

export async function requireState(db: Database, text: string): Promise<StoredState> {
  const id = await resolveBlockId(db, text);
  return (await db.getState(id)) ?? refuseMissing(db, "state", id);
}

/** The slot that an end of a range stands for, and its block if a root names it. A number may be an empty slot. */
export async function resolveRangeEnd(
  db: Database,
  text: string,
): Promise<{ slot: number; header?: StoredHeader }> {
  const id = await resolveBlockId(db, text);
  if (typeof id === "number") return { slot: id };
  if (id === "genesis") return { slot: 0 };
  const header = (await db.getHeader(id)) ?? (await refuseMissing(db, "block", id));
  return { slot: header.slot, header };
}
