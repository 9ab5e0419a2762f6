// A writer at full speed deletes its logs faster than a reader replays them. So the reader opens them
// all first, and gives RocksDB a folder of links in which each log is one of those descriptors.
import {
  copyFile,
  type FileHandle,
  mkdtemp,
  open,
  readdir,
  readFile,
  rm,
  symlink,
  truncate,
  writeFile,
} from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { hasCode, VerityError } from "../../../../shared/errors.js";
import { listLogs, manifestName, manifestStamp, type TornTails } from "./wal-files.js";

export function changedError(directory: string): VerityError {
  const message = `the writer of ${directory} has replaced files that this reader needs; reopen it`;
  return new VerityError("DATABASE_CHANGED", message);
}

/** A temporary copy of a RocksDB directory, made of links, whose logs a writer cannot delete. */
export class PinnedDirectory {
  readonly path: string;
  readonly #logs: FileHandle[] = [];

  private constructor(path: string) {
    this.path = path;
  }

  /** Throws `DATABASE_CHANGED` if the writer added or removed a file meanwhile. What is `torn` is left out. */
  static async of(directory: string, torn?: TornTails): Promise<PinnedDirectory> {
    const pinned = new PinnedDirectory(await mkdtemp(join(tmpdir(), "verity-db-reader-")));
    try {
      await pinned.#fill(directory, torn);
      return pinned;
    } catch (error) {
      await pinned.remove();
      throw hasCode(error, "ENOENT") ? changedError(directory) : error;
    }
  }

  /** Once the logs are replayed, holding them would only keep their disk space. */
  async releaseLogs(): Promise<void> {
    await Promise.all(this.#logs.splice(0).map((log) => log.close()));
  }

  async remove(): Promise<void> {
    await this.releaseLogs();
    await rm(this.path, { recursive: true, force: true });
  }

  async #fill(directory: string, torn: TornTails | undefined): Promise<void> {
    const cut = torn?.log;
    const stamp = await manifestStamp(directory);
    const manifest = await manifestName(directory);
    await copyFile(join(directory, manifest), join(this.path, manifest));
    if (torn?.manifestBytes) await truncate(join(this.path, manifest), torn.manifestBytes);
    for (const { name, number } of await listLogs(directory)) {
      if (cut && number >= cut.log) {
        const kept = (await readFile(join(directory, name))).subarray(
          0,
          number === cut.log ? cut.bytes : 0,
        );
        await writeFile(join(this.path, name), kept);
        continue;
      }
      const log = await open(join(directory, name));
      this.#logs.push(log);
      await symlink(`/dev/fd/${log.fd}`, join(this.path, name));
    }
    // A log that the copied manifest needs is deleted only after the manifest has grown.
    if (stamp !== (await manifestStamp(directory))) throw changedError(directory);
    await writeFile(join(this.path, "CURRENT"), `${manifest}\n`);
    const others = (await readdir(directory)).filter((name) =>
      /\.(sst|blob)$|^IDENTITY$/.test(name),
    );
    await Promise.all(others.map((name) => symlink(join(directory, name), join(this.path, name))));
  }
}
