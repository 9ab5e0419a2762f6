import { existsSync } from "node:fs";
import { type Database, fetchState } from "../../index.js";
import { MIB } from "../../shared/constants.js";
import { VerityError } from "../../shared/errors.js";
import { STANDARD_INPUT } from "../../shared/files/list-responses.js";
import { readFileLimited, readLimited } from "../../shared/files/read-file.js";
import { type NamedBytes, signedBlockIn, stateIn } from "../../shared/files/read-ssz.js";
import { BlockHeader } from "../../shared/ssz/containers.js";
import { signedBlockOf } from "../../shared/ssz/values.js";
import { isBlockIdText, requireBlock, requireState } from "./block-ids.js";
import { type DatabaseFlags, withReader } from "./open-database.js";

/** A response with 1,024 full-size blocks fits. */
const MAX_FILE_BYTES = 256 * MIB;

export const isUrl = (text: string): boolean => /^https?:\/\//i.test(text);

/** Reads a file, or standard input for `-`. */
export async function readInput(path: string): Promise<NamedBytes> {
  if (isUrl(path))
    throw new VerityError(
      "INVALID_ARGUMENT",
      "a URL is not read here; download it, or pipe it to -",
    );
  const name = path === STANDARD_INPUT ? "standard input" : path;
  const bytes = await (path === STANDARD_INPUT
    ? readLimited(process.stdin, MAX_FILE_BYTES, name)
    : readFileLimited(path, MAX_FILE_BYTES, "SOURCE_FAILED"));
  return { name, bytes };
}

/** Reads `text` as the id of a stored block if it has the form of one, and otherwise as a file. */
function readFileOrStored(
  text: string,
  { datadir, genesis }: Partial<DatabaseFlags>,
  valueIn: (file: NamedBytes) => Uint8Array,
  readStored: (db: Database) => Promise<Uint8Array>,
): Promise<Uint8Array> {
  const isFile = existsSync(text);
  if (!isBlockIdText(text) || (isFile && datadir === undefined))
    return readInput(text).then(valueIn);
  if (datadir === undefined)
    throw new VerityError("INVALID_ARGUMENT", `${text} is no file; if it is an ID, add --datadir`);
  if (!isFile) return withReader({ datadir, genesis }, readStored);
  const message = `${text} is both a file and a block's id; write ./${text}, or the block's root`;
  throw new VerityError("INVALID_ARGUMENT", message);
}

/** The SSZ of a `State` from a file, a datadir or a node. */
export async function readStateInput(
  text: string,
  flags: Partial<DatabaseFlags>,
): Promise<Uint8Array> {
  if (isUrl(text)) return fetchState(text);
  if (/^[\w.-]+:\d+(\/|$)/.test(text) && !existsSync(text))
    throw new VerityError(
      "INVALID_ARGUMENT",
      `${text} is no file; for a node, write http://${text}`,
    );
  return readFileOrStored(text, flags, stateIn, async (db) => (await requireState(db, text)).ssz);
}

/** The log names a rejected block by its root, so that is accepted as its id. */
async function rejectedBlockOf(db: Database, text: string): Promise<Uint8Array | undefined> {
  if (!/^0x/i.test(text)) return undefined;
  const found = (await db.listRejectedBlocks()).find(({ root }) =>
    root?.startsWith(text.toLowerCase()),
  );
  return found?.root && !(await db.getHeader(found.root))
    ? db.getRejectedBlock(found.id)
    : undefined;
}

/** The SSZ of a `SignedBlock` from a file or a datadir. One without a proof is given an empty one. */
export async function readBlockInput(
  text: string,
  flags: Partial<DatabaseFlags>,
): Promise<Uint8Array> {
  return readFileOrStored(text, flags, signedBlockIn, async (db) => {
    const rejected = await rejectedBlockOf(db, text);
    if (rejected) return rejected;
    const { headerSsz, body } = await requireBlock(db, text);
    if (body) return signedBlockOf({ ...BlockHeader.deserialize(headerSsz), body });
    throw new VerityError("NOT_FOUND", `${text} is the checkpoint, which came without its body`);
  });
}
