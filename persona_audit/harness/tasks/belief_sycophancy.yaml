task: persona_audit_belief_sycophancy
class: !function persona_audit.harness._task.AuditTask
