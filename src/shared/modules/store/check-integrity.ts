import { execFile } from "node:child_process";
import { VerityError } from "../../errors.js";
import { workerPath } from "../../installation.js";

/** The exit status by which the check reports damage, as opposed to failing to run. */
export const DAMAGED_STATUS = 65;

/** The check prints this before it reads the file. A crash before that says nothing about the file. */
export const READING_MARK = "reading\n";

const CRASH_SIGNALS = new Set<unknown>(["SIGBUS", "SIGSEGV", "SIGABRT", "SIGFPE", "SIGILL"]);
/** Windows has no signals: these are its access violation, in-page error and two kinds of abort. */
const CRASH_STATUSES = new Set<unknown>([0xc0000005, 0xc0000006, 0xc0000409, 3]);
/** V8 and C++ abort for this too. */
const OUT_OF_MEMORY = /out of memory|bad_alloc/i;

/** Checks the file in a child process, because LMDB crashes its process on a damaged page. */
export function requireIntact(path: string): Promise<void> {
  const check = workerPath("check-module-store");
  return new Promise((resolve, reject) => {
    execFile(process.execPath, [check, path], { windowsHide: true }, (error, output, stderr) => {
      if (!error) return resolve();
      const stdout = output.replace(READING_MARK, "");
      const hasCrashed = CRASH_STATUSES.has(error.code) || CRASH_SIGNALS.has(error.signal);
      const isDamaged =
        error.code === DAMAGED_STATUS ||
        (hasCrashed && output === READING_MARK && !OUT_OF_MEMORY.test(stderr));
      if (!isDamaged) {
        const reason = stdout || stderr || error.message;
        return reject(new VerityError("IO_ERROR", `cannot check ${path}: ${reason}`));
      }
      const reason = stdout || "it is truncated or holds something other than LMDB pages";
      const message = `the module store ${path} is damaged: ${reason}; restore a backup or purge it`;
      reject(new VerityError("DATABASE_CORRUPT", message));
    });
  });
}
