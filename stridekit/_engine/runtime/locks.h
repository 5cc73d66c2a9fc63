/* Locks and thread-local values, whose calls differ only in name between systems. */
#pragma once
#ifdef _WIN32
#include <windows.h>
typedef SRWLOCK Mutex;
typedef CONDITION_VARIABLE Condition;
typedef DWORD Key;
#define init_mutex InitializeSRWLock
#define lock_mutex AcquireSRWLockExclusive
#define unlock_mutex ReleaseSRWLockExclusive
#define await_signal(condition, mutex) SleepConditionVariableSRW(condition, mutex, INFINITE, 0)
#define send_signal WakeConditionVariable
#define init_key(key, destroy) (*(key) = FlsAlloc(destroy))
#define thread_value FlsGetValue
#define set_thread_value FlsSetValue
#define give_way SwitchToThread
#define at_fork(before, parent, child) ((void)(before), (void)(parent), (void)(child))
#else
#include <pthread.h>
#include <sched.h>
typedef pthread_mutex_t Mutex;
typedef pthread_cond_t Condition;
typedef pthread_key_t Key;
#define init_mutex(mutex) pthread_mutex_init(mutex, NULL)
#define lock_mutex pthread_mutex_lock
#define unlock_mutex pthread_mutex_unlock
#define await_signal pthread_cond_wait
#define send_signal pthread_cond_signal
#define init_key pthread_key_create
#define thread_value pthread_getspecific
#define set_thread_value pthread_setspecific
#define give_way sched_yield
#define at_fork pthread_atfork
#endif
