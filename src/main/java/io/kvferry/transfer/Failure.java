package io.kvferry.transfer;

import io.kvferry.peer.Loss;
import io.kvferry.peer.Message;
import io.kvferry.pool.Code;
import io.kvferry.pool.Problem;

/** Why a pull or a renewal did not succeed, or why the node ended an offer. */
public record Failure(Code code, String detail) {
    static Failure of(Throwable cause) {
        Problem problem = Problem.of(cause);
        return new Failure(problem.code(), problem.detail());
    }

    static Failure of(Message.Refused refused) {
        return new Failure(Code.named(refused.code()), printable(refused.detail()));
    }

    /** A peer's words reach the log. */
    public static String printable(String peersWords) {
        return peersWords.replaceAll("\\p{Cc}", " ");
    }

    static Failure of(Loss loss) {
        Code code = switch (loss.kind()) {
            case UNREACHABLE -> Code.PEER_UNREACHABLE;
            case RESTARTED -> Code.PEER_RESTARTED;
            case REJECTED -> Code.PEER_REJECTED;
            case BROKEN -> Code.PEER_LOST;
        };
        return new Failure(code, loss.detail());
    }

    Problem toProblem() {
        return new Problem(code, detail);
    }

    Message.Refused refuse(long exchange) {
        return new Message.Refused(exchange, code.toString(), detail);
    }
}
