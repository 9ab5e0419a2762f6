import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { messageOf, VerityError } from "./errors.js";

const require = createRequire(import.meta.url);

/** What this package's manifest says of it. */
export const PACKAGE: Readonly<Record<"name" | "version" | "description", string>> =
  require("verity-db/package.json");

/** The folder that the package is installed in. */
export const PACKAGE_FOLDER = dirname(require.resolve("verity-db/package.json"));

/** A file that the build has made. Tests load `src/`, which has none of these. */
export const builtFile = (...path: string[]): string => join(PACKAGE_FOLDER, "dist", ...path);

/** The script of a thread or a child process, by its name in `scripts/bundle.mjs`. */
export const workerPath = (name: string): string => builtFile("workers", `${name}.js`);

/** The loaders wrap the system's reason in errors of their own, some in a list. */
function reasonsOf(error: unknown): string[] {
  if (Array.isArray(error)) return error.flatMap(reasonsOf);
  const cause = error instanceof Error ? error.cause : undefined;
  return [messageOf(error), ...(cause ? reasonsOf(cause) : [])];
}

function isMusl(): boolean {
  const { header } = process.report.getReport() as { header: { glibcVersionRuntime?: string } };
  return process.platform === "linux" && header.glibcVersionRuntime === undefined;
}

function explain(error: unknown): string {
  const reasons = reasonsOf(error);
  const all = reasons.join("\n");
  if (isMusl()) return "it needs glibc, and this system has musl, as Alpine does";
  const library = /(\S+): cannot open shared object file/.exec(all)?.[1];
  if (library) {
    const advice = library.startsWith("libatomic") ? " (the package libatomic1, or libatomic)" : "";
    return `the system lacks the library ${library}; install it${advice}`;
  }
  const [, runtime, version] = /(GLIBC|GLIBCXX)_([\d.]+)' not found/.exec(all) ?? [];
  if (runtime === "GLIBC") return `it needs glibc ${version} or later, and the system's is older`;
  if (runtime) return `it needs a libstdc++ with GLIBCXX_${version}, and the system's is older`;
  const other = reasons.findLast((reason) => !/^(Cannot find|No native build)/.test(reason));
  return (
    other?.split("\n")[0] ??
    "no binary for this platform is installed; install again on this machine, with optional dependencies"
  );
}

/** The error for a package whose binary did not load, with the cause in plain words. */
export function nativeError(name: string, cause: unknown): VerityError {
  const message = `cannot load ${name} on ${process.platform}-${process.arch}: ${explain(cause)}`;
  return new VerityError("UNSUPPORTED_PLATFORM", message, { cause });
}

/** Loads a package that has a binary. `import` would leave no place to say why it failed. */
export function loadNative<Exports>(name: string): Exports {
  try {
    return require(name);
  } catch (error) {
    throw nativeError(name, error);
  }
}
