#include "isolation/seccomp/program.h"

#include <stdbool.h>
#include <stdlib.h>

/* A jump passes 255 instructions at most, and a step to its other target may come between. */
enum { LONGEST_JUMP = UINT8_MAX - 1 };

Label program_put(FilterProgram *program, uint16_t code, uint32_t operand)
{
    if (program->count == BPF_MAXINSNS) {
        abort();
    }
    program->backwards[program->count] = (struct sock_filter){.code = code, .k = operand};
    return program->count++;
}

/* How far the next instruction that is put has to jump. */
static size_t distance_to(const FilterProgram *program, Label target)
{
    return program->count - target - 1;
}

static bool is_return(const FilterProgram *program, Label place)
{
    return program->backwards[place].code == (BPF_RET | BPF_K);
}

Label program_put_return(FilterProgram *program, uint32_t action)
{
    for (size_t distance = 0; distance <= LONGEST_JUMP && distance < program->count; distance++) {
        Label place = program->count - distance - 1;
        if (is_return(program, place) && program->backwards[place].k == action) {
            return place;
        }
    }
    return program_put(program, BPF_RET | BPF_K, action);
}

static Label bring_near(FilterProgram *program, Label target)
{
    size_t distance = distance_to(program, target);
    if (distance <= LONGEST_JUMP) {
        return target;
    }
    return is_return(program, target) ? program_put_return(program, program->backwards[target].k)
                                      : program_put(program, BPF_JMP | BPF_JA, (uint32_t)distance);
}

Label program_put_jump(FilterProgram *program, uint16_t comparison, uint32_t operand, Label yes,
                       Label no)
{
    Label near_yes = bring_near(program, yes);
    Label near_no = bring_near(program, no);
    uint8_t to_yes = (uint8_t)distance_to(program, near_yes);
    uint8_t to_no = (uint8_t)distance_to(program, near_no);

    Label jump = program_put(program, BPF_JMP | BPF_K | comparison, operand);
    program->backwards[jump].jt = to_yes;
    program->backwards[jump].jf = to_no;
    return jump;
}

Label program_put_search(FilterProgram *program, const NumberRange *ranges, size_t count)
{
    if (count == 1) {
        return ranges->target;
    }
    size_t half = count / 2;
    Label above = program_put_search(program, ranges + half, count - half);
    Label below = program_put_search(program, ranges, half);
    return program_put_jump(program, BPF_JGE, ranges[half].first, above, below);
}
