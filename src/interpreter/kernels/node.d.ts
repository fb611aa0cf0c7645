// What the kernel takes from Node.js. Debian has Node's own types only with its build of Node.
declare function require(name: string): any;
declare function setInterval(callback: () => void, milliseconds: number): object;
declare function clearInterval(timer: object): void;
declare const console: {error(...values: unknown[]): void};

declare const Buffer: {
    from(content: string | Uint8Array, encoding?: string):
        Uint8Array & {toString(encoding: "base64"): string};
};

declare const process: {
    env: Record<string, string | undefined>;
    noDeprecation: boolean | undefined;
    stdout: {write: unknown};
    stderr: {write: unknown};
    on(event: string, listener: (value: unknown) => void): void;
    nextTick(callback: unknown): void;
    binding(name: "contextify"): {
        startSigintWatchdog(): void;
        stopSigintWatchdog(): void;
        watchdogHasPendingSigint(): boolean;
    };
    exit(): never;
};

declare module "fs" {
    function writeSync(descriptor: number, bytes: Uint8Array, offset: number): number;
}

declare module "inspector" {
    class Session {
        connect(): void;
        post<Answer>(method: string, parameters: object,
                     callback: (error: Error | null, answer: Answer) => void): void;
    }
}

declare module "net" {
    class Socket {
        constructor(options: {fd: number, writable: boolean});
        setEncoding(encoding: "utf8"): AsyncIterable<string>;
    }
}

declare module "util" {
    function format(value: unknown): string;
    function inspect(value: unknown): string;
    const types: {isNativeError(value: unknown): boolean};
}

declare module "vm" {
    class Script {
        constructor(code: string);
    }
    function createContext(globals: object): object;
    function runInContext(code: string, context: object,
                          options: {breakOnSigint: boolean, filename: string}): any;
}
