#include "base/team.h"

#include <stdlib.h>

#include "base/arena.h"
#include "base/memory.h"
#include "base/thread.h"

typedef struct {
    Team *team;
    Thread thread;
    size_t part;
    bool has_work;
} Member;

struct Team {
    Arena arena;
    Member **members;
    size_t member_count, busy_count;
    pthread_mutex_t lock;
    pthread_cond_t has_work, is_done;
    void (*work)(void *context, size_t part);
    void *context;
    bool is_closing;
};

static void serve(void *argument) {
    Member *member = argument;
    Team *team = member->team;
    pthread_mutex_lock(&team->lock);
    while (!team->is_closing) {
        if (!member->has_work) {
            pthread_cond_wait(&team->has_work, &team->lock);
            continue;
        }
        pthread_mutex_unlock(&team->lock);
        team->work(team->context, member->part);
        pthread_mutex_lock(&team->lock);
        member->has_work = false;
        if (--team->busy_count == 0)
            pthread_cond_signal(&team->is_done);
    }
    pthread_mutex_unlock(&team->lock);
}

static Team *team_new(void) {
    Team *team = memory_zeroed(sizeof *team);
    pthread_mutex_init(&team->lock, NULL);
    pthread_cond_init(&team->has_work, NULL);
    pthread_cond_init(&team->is_done, NULL);
    return team;
}

void team_run(Team **kept, const char *name, size_t count, void (*work)(void *context, size_t part),
              void *context) {
    if (count == 1) {
        work(context, 0);
        return;
    }
    Team *team = *kept = *kept ? *kept : team_new();
    while (team->member_count + 1 < count) {
        Member *member = ARENA_NEW(&team->arena, Member, 1);
        *member = (Member){team, .part = team->member_count + 1};
        ARENA_PUSH(&team->arena, team->members, team->member_count, member);
        thread_start(&member->thread, name, serve, member);
    }
    pthread_mutex_lock(&team->lock);
    team->work = work;
    team->context = context;
    team->busy_count = count - 1;
    for (size_t i = 0; i + 1 < count; i++)
        team->members[i]->has_work = true;
    pthread_cond_broadcast(&team->has_work);
    pthread_mutex_unlock(&team->lock);
    work(context, 0);
    pthread_mutex_lock(&team->lock);
    while (team->busy_count > 0)
        pthread_cond_wait(&team->is_done, &team->lock);
    pthread_mutex_unlock(&team->lock);
}

void team_close(Team *team) {
    if (team == NULL)
        return;
    pthread_mutex_lock(&team->lock);
    team->is_closing = true;
    pthread_cond_broadcast(&team->has_work);
    pthread_mutex_unlock(&team->lock);
    for (size_t i = 0; i < team->member_count; i++)
        thread_join(&team->members[i]->thread);
    pthread_cond_destroy(&team->has_work);
    pthread_cond_destroy(&team->is_done);
    pthread_mutex_destroy(&team->lock);
    arena_free(&team->arena);
    free(team);
}
