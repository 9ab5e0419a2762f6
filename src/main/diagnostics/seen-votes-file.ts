import { writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { fromHex, ROOT_BYTES, type Root, readRoot } from "../../shared/bytes.js";
import { MIB } from "../../shared/constants.js";
import { ignoreCode, VerityError } from "../../shared/errors.js";
import { writeAtomically } from "../../shared/files/durable-writes.js";
import { readFileLimited } from "../../shared/files/read-file.js";
import { emptyBitlist } from "../../shared/ssz/bitlist.js";
import { ATTESTATION_DATA_BYTES } from "../../shared/ssz/block-bytes.js";
import { crc32c } from "../../shared/wire/crc.js";
import type { SeenVotes } from "./seen-votes.js";

// The file holds the chain's fingerprint, each vote's data and voters, and the CRC-32C of all that.

const CRC_BYTES = 4;
/** `SeenVotes` holds under 8 MB with a full registry. */
const MAX_FILE_BYTES = 8 * MIB;

export const seenVotesPath = (datadir: string): string => join(datadir, "seen-votes");

export function saveSeenVotes(path: string, chain: Root, votes: SeenVotes): Promise<void> {
  const records = [...votes.all()].flatMap(({ data, voters }) => [data, voters]);
  const bytes = Buffer.concat([fromHex(chain), ...records, Buffer.alloc(CRC_BYTES)]);
  bytes.writeUInt32LE(crc32c(bytes.subarray(0, -CRC_BYTES)), bytes.length - CRC_BYTES);
  // There is one writer, so a fixed name is safe, and crashes leave at most one draft behind.
  const draft = join(dirname(path), ".seen-votes.draft");
  return writeAtomically(path, { draft, write: () => writeFile(draft, bytes) });
}

/** Adds the file's votes, if there is a file. */
export async function loadSeenVotes(path: string, chain: Root, votes: SeenVotes): Promise<void> {
  const bytes = await readFileLimited(path, MAX_FILE_BYTES, "IO_ERROR").catch(
    ignoreCode("NOT_FOUND"),
  );
  if (!bytes) return;
  const end = bytes.length - CRC_BYTES;
  const isWhole = end >= ROOT_BYTES && bytes.readUInt32LE(end) === crc32c(bytes.subarray(0, end));
  if (!isWhole || readRoot(bytes, 0) !== chain) {
    const problem = isWhole ? "is of another chain" : "fails its checksum";
    const message = `${path} ${problem}; it holds only votes from gossip, and can be deleted`;
    throw new VerityError("DATABASE_CORRUPT", message);
  }
  const recordBytes = ATTESTATION_DATA_BYTES + emptyBitlist(votes.latest.length).length;
  for (let at = ROOT_BYTES; at < end; at += recordBytes) {
    const votersAt = at + ATTESTATION_DATA_BYTES;
    const voters = bytes.subarray(votersAt, at + recordBytes);
    votes.add({ data: bytes.subarray(at, votersAt), voters });
  }
}
