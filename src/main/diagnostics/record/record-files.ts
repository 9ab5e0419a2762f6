import type { Root } from "../../../shared/bytes.js";
import { fromHex, ROOT_BYTES, readRoot } from "../../../shared/bytes.js";
import { MIB } from "../../../shared/constants.js";
import { hasCode, messageOf, VerityError } from "../../../shared/errors.js";
import type { Logger } from "../../../shared/telemetry.js";
import { crc32c } from "../../../shared/wire/crc.js";
import type { Folder } from "../folder.js";
import { folderOf } from "../folder.js";

/** A page of votes stays under this, and the other files are far smaller. */
const MAX_FILE_BYTES = 8 * MIB;
const CRC_BYTES = 4;

export interface RecordFilesDeps {
  readonly datadir: string | undefined;
  readonly chainFingerprint: Root;
  readonly readOnly: boolean;
  readonly logger: Logger;
}

/** The files of the record. Each holds the chain's fingerprint, its contents, and the CRC-32C of both. */
export class RecordFiles {
  readonly folder: Folder;
  readonly #deps: RecordFilesDeps;

  constructor(deps: RecordFilesDeps, folderName: string) {
    this.folder = folderOf(deps.datadir, folderName, MAX_FILE_BYTES);
    this.#deps = deps;
  }

  /** A reader fails on a damaged file. A writer reports it, deletes it, and goes on. */
  async read(name: string): Promise<Buffer | undefined> {
    const { readOnly, logger } = this.#deps;
    try {
      return await this.#readChecked(name);
    } catch (error) {
      if (readOnly) throw error;
      logger.warn(`going on without a part of the diagnostic record: ${messageOf(error)}`);
      if (hasCode(error, "DATABASE_CORRUPT")) await this.folder.remove(name);
      return undefined;
    }
  }

  async #readChecked(name: string): Promise<Buffer | undefined> {
    const bytes = await this.folder.read(name);
    if (!bytes) return undefined;
    const end = bytes.length - CRC_BYTES;
    const isWhole = end >= ROOT_BYTES && bytes.readUInt32LE(end) === crc32c(bytes.subarray(0, end));
    if (isWhole && readRoot(bytes, 0) === this.#deps.chainFingerprint)
      return bytes.subarray(ROOT_BYTES, end);
    const problem = isWhole ? "is of another chain" : "fails its checksum";
    const message = `${this.folder.pathOf(name)} ${problem}; it serves only diagnosis, and can be deleted`;
    throw new VerityError("DATABASE_CORRUPT", message);
  }

  /** Returns the size of the file. The pieces are copied before it returns its promise. */
  async write(name: string, pieces: readonly Uint8Array[]): Promise<number> {
    const bytes = Buffer.concat([
      fromHex(this.#deps.chainFingerprint),
      ...pieces,
      Buffer.alloc(CRC_BYTES),
    ]);
    bytes.writeUInt32LE(crc32c(bytes.subarray(0, -CRC_BYTES)), bytes.length - CRC_BYTES);
    await this.folder.write(name, bytes);
    return bytes.length;
  }
}
