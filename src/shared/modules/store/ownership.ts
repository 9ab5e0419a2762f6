// Even a reader creates lock files. If root did, as in a backup from cron, and kept them, the owner of
// the datadir could no longer open its own stores.
import { closeSync, lchownSync, mkdirSync, openSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { hasCode } from "../../errors.js";

/** Gives a file that root has just made to the owner of its folder. */
export function giveToOwner(path: string): void {
  if (process.geteuid?.() !== 0) return;
  const { uid, gid } = statSync(dirname(path));
  if (uid !== 0) lchownSync(path, uid, gid);
}

export function makeFolderForOwner(path: string): void {
  if (mkdirSync(path, { recursive: true })) giveToOwner(path);
}

/** Creates an empty file, unless there is one. Closing an existing one would drop its POSIX locks. */
export function createForOwner(path: string): void {
  try {
    closeSync(openSync(path, "wx"));
  } catch (error) {
    if (hasCode(error, "EEXIST")) return;
    throw error;
  }
  giveToOwner(path);
}
