/*
 * The kernel for JavaScript, on Node.js. kernel.h and transcript.h have its protocol. Code goes
 * through V8's inspector, whose mode for consoles allows `await` at the top, and a second `const`.
 */
/* global Atomics, SharedArrayBuffer, globalThis */
const fs = require("fs");
const inspector = require("inspector");
const net = require("net");
const util = require("util");
const vm = require("vm");

const REQUESTS = 3;
const OUTPUT = 4;
const ERRORS = 5;
const PIECE_SIZE = 4000;
const MOST_VALUES = 100000;
const INTERRUPT_POLL_MS = 20;
const OBJECT_GROUP = "cell";
const TEXT_FORMATS = ["html", "markdown", "svg", "png", "jpeg", "pdf", "latex"];
const IMPORT = /(?<![.\w$])import\b\s*(?:\(|(?:([\w$\s,{}*]+?)\s*from\s*)?(["'][^"'\n]+["']))/g;
const LONE_SURROGATE = /\p{Surrogate}/gu;

/** @typedef {{objectId?: string, value?: unknown, unserializableValue?: string}} RemoteValue */
/** @typedef {{result: RemoteValue, exceptionDetails?: {exception?: RemoteValue}}} Evaluation */

const session = new inspector.Session();
const launchpad = vm.createContext({});

let tag = "";
let count = 0;

/** Notes a signal that comes while no code runs.
 * @typedef {{isPending: () => boolean, clear: () => void}} Watchdog */

/** The watchdog of Node's own console stays on between executions. Nothing public does: vm puts
 * back SIGINT's default action for a moment at the start and the end of each.
 * @type {() => Watchdog} */
const watchThroughBinding = () => {
    const binding = process.binding("contextify");
    const isPending = () => binding.watchdogHasPendingSigint();
    const clear = () => {
        if (isPending()) {
            binding.stopSigintWatchdog();
            binding.startSigintWatchdog();
        }
    };
    binding.startSigintWatchdog();
    return {isPending, clear};
};

/** A signal that meets one of those moments ends the kernel.
 * @type {() => Watchdog} */
const watchThroughListener = () => {
    const signal = {isPending: false};
    process.on("SIGINT", () => Object.assign(signal, {isPending: true}));
    return {
        isPending: () => signal.isPending,
        clear: () => Object.assign(signal, {isPending: false}),
    };
};

/** The binding is deprecated, and may warn or be gone.
 * @type {() => Watchdog} */
const startWatchdog = () => {
    const wasSilent = process.noDeprecation;
    try {
        process.noDeprecation = true;
        return watchThroughBinding();
    } catch (error) {
        return watchThroughListener();
    } finally {
        process.noDeprecation = wasSilent;
    }
};

const watchdog = startWatchdog();

/** @type {(target: number, bytes: Uint8Array) => void} */
const writeAll = (target, bytes) => {
    for (let written = 0; written < bytes.length;) {
        try {
            written += fs.writeSync(target, bytes, written);
        } catch (error) {
            if (Object(error).code !== "EAGAIN") {
                throw error;
            }
            Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
        }
    }
};

/** @type {(target: number, kind: string, payload?: string) => void} */
const writeRecord = (target, kind, payload = "") =>
    writeAll(target, Buffer.from(`\x1e${tag}${kind}${payload}\n`));

/** Node's own `write` may finish after a record, and is stuck if it is interrupted.
 * @type {(target: number) => (chunk: string | Uint8Array, ...rest: unknown[]) => boolean} */
const writerTo = (target) => (chunk, ...rest) => {
    writeAll(target, Buffer.from(chunk, typeof rest[0] === "string" ? rest[0] : "utf8"));
    rest.filter((each) => typeof each === "function").forEach((then) => process.nextTick(then));
    return true;
};

/** @type {(key: string, value: unknown) => unknown} */
const mendText = (key, value) =>
    typeof value === "string" ? value.replace(LONE_SURROGATE, "\ufffd") : value;

/** @type {(message: object) => void} */
const send = (message) => {
    const text = JSON.stringify(message, mendText).replace(
        /[^ -~]/g, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
    for (let start = 0; start < text.length; start += PIECE_SIZE) {
        const end = start + PIECE_SIZE;
        writeRecord(OUTPUT, end < text.length ? "+" : ".", text.slice(start, end));
    }
};

/** The server reads no whole number above 2^63.
 * @type {(value: unknown) => unknown} */
const asJson = (value) => {
    try {
        const isPlain = Array.isArray(value) || Object.getPrototypeOf(value) === Object.prototype;
        const text = isPlain ? JSON.stringify(value) : "";
        const fits = text.split(",").length < MOST_VALUES && !/[:,[]-?\d{19}|\\u0000/.test(text);
        return fits ? JSON.parse(text) : undefined;
    } catch (error) {
        return undefined;
    }
};

/** @type {(value: unknown, isMain: boolean, formats?: Record<string, unknown>) => void} */
const show = (value, isMain, formats = {}) => {
    const text = typeof value === "string" ? value : util.inspect(value);
    /** @type {Record<string, unknown>} */
    const result = {type: "result", is_main_result: isMain, text, json: asJson(value)};
    for (const name of TEXT_FORMATS) {
        const content = formats[name];
        result[name] = content instanceof Uint8Array ? Buffer.from(content).toString("base64")
                                                     : content;
    }
    send(result);
};

/** @type {(error: unknown) => void} */
const report = (error) => {
    const isError = util.types.isNativeError(error);
    const {name, message, stack} = isError ? Object(error)
        : {name: "Error", message: util.format(error), stack: util.format(error)};
    const lines = String(stack).split("\n");
    const traceback = lines.filter((line) => !/^ +at .*(<kernel>|node:(inspector|vm))/.test(line));
    send({type: "error", name, value: message, traceback: traceback.join("\n")});
};

/** @type {(method: string, parameters: object) => Promise<Evaluation>} */
const post = (method, parameters) => new Promise((resolve, reject) => {
    /** @type {(error: Error | null, answer: Evaluation) => void} */
    const settle = (error, answer) => error ? reject(error) : resolve(answer);
    session.post(method, parameters, settle);
});

/** The inspector only describes a value. This gets it, in a box, since it may be a promise.
 * @type {(remote: RemoteValue) => Promise<{value: unknown}>} */
const retrieve = async ({objectId, value, unserializableValue}) => {
    const top = await post("Runtime.evaluate", {expression: "this", objectGroup: OBJECT_GROUP});
    await post("Runtime.callFunctionOn", {
        objectId: top.result.objectId,
        functionDeclaration: "function (value) { this._ = value; }",
        arguments: [{objectId, value, unserializableValue}],
    });
    return {value: Reflect.get(globalThis, "_")};
};

/** @type {(names: string | undefined, source: string | undefined) => string} */
const rewriteImport = (names, source) => {
    if (!source) {
        return "__cordonImport(";
    }
    const module = `await __cordonImport(${source})`;
    const clauses = (names || "").match(/{[^}]*}|\*\s*as\s+[\w$]+|[\w$]+/g) || [];
    const declarations = clauses.map((clause) => {
        if (clause.startsWith("{")) {
            return `var ${clause.replace(/\sas\s/g, ": ")} = ${module};`;
        }
        const namespace = clause.match(/^\*\s*as\s+(.*)/);
        return `var ${namespace ? namespace[1] : `{default: ${clause}}`} = ${module};`;
    });
    return declarations.join(" ") || `void ${module};`;
};

/** @type {(code: string) => boolean} */
const parses = (code) => {
    try {
        return Boolean(new vm.Script(`async () => {${code}\n}`));
    } catch (error) {
        return false;
    }
};

/** The inspector's code cannot import. A match is in a string or a comment if "@" can stand there.
 * @type {(code: string) => string} */
const rewriteImports = (code) => code.replace(IMPORT, (whole, names, source, place) => {
    const probe = code.replace(IMPORT, (other, otherNames, otherSource, otherPlace) =>
        otherPlace === place ? "@" : rewriteImport(otherNames, otherSource));
    return parses(probe) ? whole : rewriteImport(names, source);
});

/** A signal's handler cannot run while the code does, but vm can break the code off.
 * @type {(code: string) => Promise<Evaluation>} */
const evaluate = (code) => {
    const expression = `${code}\n//# sourceURL=cell-${count}`;
    const start = () =>
        post("Runtime.evaluate", {expression, replMode: true, objectGroup: OBJECT_GROUP});
    return vm.runInContext("start()", Object.assign(launchpad, {start}),
                           {breakOnSigint: true, filename: "<kernel>"});
};

/** @type {(code: string) => Promise<unknown>} */
const run = async (code) => {
    const {result, exceptionDetails} = await evaluate(rewriteImports(code));
    const {value} = await retrieve(exceptionDetails ? exceptionDetails.exception || {} : result);
    if (exceptionDetails) {
        throw value;
    }
    return value;
};

/** @type {(code: string) => Promise<unknown>} */
const runUntilInterrupted = (code) => new Promise((resolve, reject) => {
    watchdog.clear();
    const timer = setInterval(() => {
        if (watchdog.isPending()) {
            clearInterval(timer);
            reject(new Error("interrupted"));
        }
    }, INTERRUPT_POLL_MS);
    run(code).then(resolve, reject).then(() => clearInterval(timer));
});

/** Returns what undoes it.
 * @type {(assignments: string[]) => () => void} */
const setVariables = (assignments) => {
    const before = assignments.map((assignment) => {
        const name = assignment.slice(0, assignment.indexOf("="));
        const value = process.env[name];
        process.env[name] = assignment.slice(name.length + 1);
        return {name, value};
    });
    return () => before.forEach(({name, value}) => {
        delete process.env[name];
        Object.assign(process.env, value === undefined ? {} : {[name]: value});
    });
};

/** @type {(code: string, assignments: string[]) => Promise<void>} */
const execute = async (code, assignments) => {
    count++;
    send({type: "number_of_executions", execution_count: count});
    const restoreVariables = setVariables(assignments);
    try {
        const value = await runUntilInterrupted(code);
        if (value !== undefined) {
            show(value, true);
        }
    } catch (error) {
        report(error);
    }
    restoreVariables();
    await post("Runtime.releaseObjectGroup", {objectGroup: OBJECT_GROUP});
};

/** @type {(fields: string[]) => Promise<void>} */
const answer = async ([givenTag, code, ...assignments]) => {
    tag = givenTag;
    if (code) {
        await execute(code, assignments);
    }
    writeRecord(OUTPUT, "!");
    writeRecord(ERRORS, "!");
};

const serve = async () => {
    /** @type {string[]} */
    let request = [];
    let rest = "";
    for await (const text of new net.Socket({fd: REQUESTS, writable: false}).setEncoding("utf8")) {
        const fields = (rest + text).split("\0");
        rest = fields.pop() || "";
        for (const field of fields) {
            if (field || request.length < 2) {
                request.push(field);
            } else {
                await answer(request);
                request = [];
            }
        }
    }
    process.exit();
};

/** @type {(value: unknown, formats?: Record<string, unknown>) => void} */
const display = (value, formats) => show(value, false, formats);

/** It is text, since the linter's parser is older than `import()`. */
const __cordonImport = eval("(name, options) => import(name, options)");

delete process.env.CORDON_KERNEL;
Object.assign(globalThis, {display, __cordonImport});
process.stdout.write = writerTo(1);
process.stderr.write = writerTo(2);
process.on("uncaughtException", console.error);
process.on("unhandledRejection", (/** @type {unknown} */ reason) => console.error(reason));
session.connect();
serve();

//# sourceURL=<kernel>
