import { execFile } from "node:child_process";
import { createRequire } from "node:module";
import { VerityError } from "../errors.js";

/** The exit status by which the check reports damage, as opposed to failing to run. */
export const DAMAGED_STATUS = 65;

const SIGNALS_OF_DAMAGE = new Set<unknown>(["SIGBUS", "SIGSEGV", "SIGABRT", "SIGFPE", "SIGILL"]);
/** Windows has no signals: these are its access violation, in-page error and two kinds of abort. */
const STATUSES_OF_DAMAGE = new Set<unknown>([
  DAMAGED_STATUS,
  0xc0000005,
  0xc0000006,
  0xc0000409,
  3,
]);

/** Checks the file in a child process, because LMDB crashes its process on a damaged page. */
export function requireIntact(path: string): Promise<void> {
  const check = createRequire(import.meta.url).resolve("#workers/module-store-check.js");
  return new Promise((resolve, reject) => {
    execFile(process.execPath, [check, path], { windowsHide: true }, (error, stdout, stderr) => {
      if (!error) return resolve();
      if (!STATUSES_OF_DAMAGE.has(error.code) && !SIGNALS_OF_DAMAGE.has(error.signal)) {
        const reason = stdout || stderr || error.message;
        return reject(new VerityError("IO_ERROR", `cannot check ${path}: ${reason}`));
      }
      const reason = stdout || "it is truncated or holds something other than LMDB pages";
      const message = `the module store ${path} is damaged: ${reason}; restore a backup or purge it`;
      reject(new VerityError("DATABASE_CORRUPT", message));
    });
  });
}
