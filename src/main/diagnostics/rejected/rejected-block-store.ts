import { createHash } from "node:crypto";
import pLimit from "p-limit";
import type { Root } from "../../../shared/bytes.js";
import { MIB } from "../../../shared/constants.js";
import { type ErrorCode, present, VerityError } from "../../../shared/errors.js";
import { ofLargestOwner, type PoolLimit } from "../../../shared/fair-share.js";
import type { Folder } from "../folder.js";

/** A block from a peer that was not valid. What could not be decoded, or is not known, is `null`. */
export interface RejectedBlock {
  /** Its slot and the start of the SHA-256 of its bytes. */
  readonly id: string;
  /** When it was rejected, in ISO 8601. If its record is damaged, the start of 1970. */
  readonly time: string;
  /** Its slot. */
  readonly slot: number | null;
  /** Its root. */
  readonly root: Root | null;
  /** The block that it builds on. */
  readonly parentRoot: Root | null;
  /** The validator that it names as its proposer. */
  readonly proposerIndex: number | null;
  /** Who delivered it. Other clients forward gossip before they check it, so this is seldom its author. */
  readonly peer: string | null;
  /** The name of that peer's software. */
  readonly client: string | null;
  /** The protocol's reason. */
  readonly code: ErrorCode;
  /** The same, for people. */
  readonly message: string;
  /** The length of its SSZ. */
  readonly sizeBytes: number;
  /** The path of the file with its SSZ, or `null` in a database in memory. */
  readonly file: string | null;
}

export type RejectionRecord = Omit<RejectedBlock, "id" | "file">;

export const MAX_SAVED: PoolLimit = { entries: 64, bytes: 32 * MIB };

const ID = /^(\d+|undecodable)-[0-9a-f]{16}$/;
const FILE_NAME = /^(.*)\.(ssz|json)$/;

export const digestOf = (ssz: Uint8Array): string =>
  createHash("sha256").update(ssz).digest("hex").slice(0, 16);

export const idOf = (slot: number | null, digest: string): string =>
  `${slot ?? "undecodable"}-${digest}`;

/** The oldest block of the peer with the most bytes or blocks saved, so that one peer cannot push out the rest. */
function chooseEvicted(newestFirst: readonly RejectedBlock[]): RejectedBlock | undefined {
  const pool = { entries: newestFirst, limit: MAX_SAVED };
  return ofLargestOwner(newestFirst, pool, ({ peer }) => peer).at(-1);
}

async function parseRecord(json: Buffer): Promise<RejectionRecord> {
  // Loaded here, as most databases never reject a block.
  const { z } = await import("zod");
  const root = z.templateLiteral(["0x", z.string().regex(/^[0-9a-f]{64}$/)]).nullable();
  const number = z.number().nullable();
  const text = z.string().nullable();
  const record = z.object({
    time: z.iso.datetime(),
    slot: number,
    root,
    parentRoot: root,
    proposerIndex: number,
    peer: text,
    client: text,
    code: z.string().regex(/^[A-Z_]+$/),
    message: z.string(),
    sizeBytes: z.number(),
  });
  return record.parse(JSON.parse(json.toString())) as RejectionRecord;
}

/** Saves each block as `ID.ssz`, with its reason in `ID.json`, within `MAX_SAVED`. */
export class RejectedBlockStore {
  readonly #files: Folder;
  readonly #inTurn = pLimit(1);

  constructor(files: Folder) {
    this.#files = files;
  }

  pathOf(id: string): string | null {
    return this.#files.pathOf(`${id}.ssz`);
  }

  /** Newest first, with those whose saves have been started. */
  list(): Promise<RejectedBlock[]> {
    return this.#inTurn(() => this.#list());
  }

  async read(id: string): Promise<Uint8Array | undefined> {
    const ssz = ID.test(id) ? await this.#inTurn(() => this.#files.read(`${id}.ssz`)) : undefined;
    if (!ssz || id.endsWith(digestOf(ssz))) return ssz;
    throw new VerityError("DATABASE_CORRUPT", `${this.pathOf(id)} does not hash to its name`);
  }

  save(id: string, record: RejectionRecord, ssz: Buffer): Promise<void> {
    return this.#inTurn(async () => {
      const kept = (await this.#list()).filter((saved) => saved.id !== id);
      const isFull = (): boolean =>
        kept.length >= MAX_SAVED.entries ||
        kept.reduce((sum, { sizeBytes }) => sum + sizeBytes, ssz.length) > MAX_SAVED.bytes;
      while (isFull()) kept.splice(kept.indexOf(present(chooseEvicted(kept), "a saved block")), 1);
      // This also removes a block that a crash left without its reason.
      for (const name of await this.#files.names()) {
        const [, owner = ""] = FILE_NAME.exec(name) ?? [];
        if (ID.test(owner) && !kept.some((saved) => saved.id === owner))
          await this.#files.remove(name);
      }
      await this.#files.write(`${id}.ssz`, ssz);
      await this.#files.write(
        `${id}.json`,
        Buffer.from(`${JSON.stringify(record, undefined, 2)}\n`),
      );
    });
  }

  async #list(): Promise<RejectedBlock[]> {
    const ids = (await this.#files.names()).flatMap((name) => {
      const [, id = "", extension] = FILE_NAME.exec(name) ?? [];
      return extension === "json" && ID.test(id) ? id : [];
    });
    const blocks = await Promise.all(ids.map((id) => this.#describe(id)));
    return blocks
      .filter((it) => it !== undefined)
      .sort((a, b) => Date.parse(b.time) - Date.parse(a.time));
  }

  /** A damaged record is listed as an error, so that it hides none of the others. */
  async #describe(id: string): Promise<RejectedBlock | undefined> {
    const file = this.pathOf(id);
    const json = await this.#files.read(`${id}.json`);
    try {
      return json && { id, ...(await parseRecord(json)), file };
    } catch {
      const unknown = {
        slot: null,
        root: null,
        parentRoot: null,
        proposerIndex: null,
        peer: null,
        client: null,
      };
      const message = `rejected/${id}.json is damaged, so the reason is lost`;
      const sizeBytes = (await this.#files.read(`${id}.ssz`))?.length ?? 0;
      return {
        id,
        time: new Date(0).toISOString(),
        ...unknown,
        code: "DATABASE_CORRUPT",
        message,
        sizeBytes,
        file,
      };
    }
  }
}
