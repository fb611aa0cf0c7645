#include "isolation/seccomp/ranges.h"

#include <linux/seccomp.h>

/* Three before the search, and the one that allows after it. */
enum { FIXED_INSTRUCTIONS = 4 };

/* The numbers at which the answer changes, starting from "no". Each takes one instruction. */
typedef struct {
    uint32_t numbers[RANGES_CALL_LIMIT + 1];
    size_t count;
} Edges;

static Edges find_edges(const bool is_allowed[RANGES_CALL_LIMIT])
{
    Edges edges = {0};
    for (uint32_t number = 0; number <= RANGES_CALL_LIMIT; number++) {
        bool is_inside = number < RANGES_CALL_LIMIT && is_allowed[number];
        if (is_inside != (edges.count % 2 == 1)) {
            edges.numbers[edges.count++] = number;
        }
    }
    return edges;
}

static void add(RangeProgram *program, struct sock_filter instruction)
{
    program->instructions[program->count++] = instruction;
}

/* How far the next instruction has to jump, for a call that lies past so many edges. */
static uint8_t distance_to_answer(const RangeProgram *program, const Edges *edges, size_t passed)
{
    size_t end = FIXED_INSTRUCTIONS + edges->count;
    size_t target = passed % 2 == 1 ? end - 1 : end;
    return (uint8_t)(target - program->count - 1);
}

/* The middle edge comes first, then the search below it, then the search above it. */
static void add_search(RangeProgram *program, const Edges *edges, size_t first, size_t end)
{
    if (first == end) {
        return;
    }
    size_t middle = (first + end) / 2;
    uint8_t below = middle > first ? 0 : distance_to_answer(program, edges, middle);
    uint8_t above = middle + 1 < end ? (uint8_t)(middle - first)
                                     : distance_to_answer(program, edges, middle + 1);
    add(program,
        (struct sock_filter){BPF_JMP | BPF_JGE | BPF_K, above, below, edges->numbers[middle]});
    add_search(program, edges, first, middle);
    add_search(program, edges, middle + 1, end);
}

static struct sock_filter load(size_t offset)
{
    return (struct sock_filter){.code = BPF_LD | BPF_W | BPF_ABS, .k = (uint32_t)offset};
}

RangeProgram ranges_compile(uint32_t architecture, const bool is_allowed[RANGES_CALL_LIMIT])
{
    RangeProgram program = {0};
    Edges edges = find_edges(is_allowed);
    if (edges.count == 0 || FIXED_INSTRUCTIONS + edges.count > RANGES_MOST_INSTRUCTIONS) {
        return program;
    }

    add(&program, load(offsetof(struct seccomp_data, arch)));
    uint8_t to_end = distance_to_answer(&program, &edges, 0);
    add(&program, (struct sock_filter){BPF_JMP | BPF_JEQ | BPF_K, 0, to_end, architecture});
    add(&program, load(offsetof(struct seccomp_data, nr)));
    add_search(&program, &edges, 0, edges.count);
    add(&program, (struct sock_filter){.code = BPF_RET | BPF_K, .k = SECCOMP_RET_ALLOW});
    return program;
}
