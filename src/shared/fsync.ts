import { closeSync, fdatasync, openSync } from "node:fs";
import { open } from "node:fs/promises";
import { promisify } from "node:util";

const datasync = promisify(fdatasync);

/** Opening and closing take microseconds, far less than a trip to the thread pool would. */
export async function syncFile(path: string): Promise<void> {
  // Windows flushes only through a handle that may write.
  const descriptor = openSync(path, "r+");
  await datasync(descriptor).finally(() => closeSync(descriptor));
}

/** Makes the names in a directory durable. Windows has no such call. */
export async function syncDirectory(path: string): Promise<void> {
  if (process.platform === "win32") return;
  const directory = await open(path, "r");
  await directory.sync().finally(() => directory.close());
}
